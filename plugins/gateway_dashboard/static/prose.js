// Markdown, from the tree that the gateway's parser has made of it.

import { h } from "./dom.js";

const PLAIN = new Set(["p", "ol", "blockquote", "hr", "em", "strong", "s", "code", "thead", "tbody", "tr"]);
const LANGUAGE = /^[\w+#.-]{0,32}$/;

const described = new WeakMap();

export function prose(markup) {
  if (!described.has(markup)) described.set(markup, h("div.prose", markup.map(node)));
  return described.get(markup);
}

function node(item) {
  if (typeof item === "string") return item;
  const { tag, href, value, align, info = "" } = item;
  const children = item.children.map(node);
  if (PLAIN.has(tag)) return h(tag, children);
  switch (tag) {
    case "ul":
      return h("ul", { "data-marker": info }, children);
    case "li":
      return h("li", value === undefined ? {} : { value }, children);
    case "pre":
      return [!LANGUAGE.test(info) && h("p", info), h("pre", children)];
    case "table":
      return h("div.table", { tabindex: 0 }, h("table", children));
    case "th":
    case "td":
      return h(tag, { "data-align": align }, children);
    case "a":
      return link(href, children);
    default: // A heading, which must not take a place among the page's own.
      return h("p.heading", { "data-level": tag }, children);
  }
}

/** Only the address itself can be followed, so no label hides where it leads. */
function link(href, label) {
  const anchor = h("a", { href, target: "_blank", rel: "noreferrer" }, href);
  return label.length === 1 && label[0] === href ? anchor : [label, " (", anchor, ")"];
}
