// Just enough Markdown to read: code and bold. Links, images and HTML stay as they were written.

import { h } from "./dom.js";

const INLINE = /\\([!-/:-@[-`{-~])|(?<!`)(`{1,8})(?!`)(.{1,500}?)(?<!`)\2(?!`)|\*\*((?:\\.|[^*\\\n]){1,500})\*\*/g;
const REORDERING = /[\u202a-\u202e\u2066-\u2069]/g;

export function prose(markdown) {
  const blocks = [];
  let lines = [];
  let fence = null;
  const finish = () => {
    const text = lines.join("\n");
    if (fence) blocks.push(h("pre", text));
    else if (text.trim()) blocks.push(h("p", inline(text.trim())));
    lines = [];
  };
  // A command must not be able to look like another one.
  const shown = markdown.replace(REORDERING, (mark) => `<U+${mark.charCodeAt(0).toString(16)}>`);
  for (const line of shown.split("\n")) {
    const [, ticks, rest] = line.match(/^(`{3,})([^`]*)$/) ?? [];
    if (ticks && (!fence || (ticks.length >= fence.length && !rest.trim()))) {
      finish();
      fence = fence ? null : ticks;
    } else {
      lines.push(line);
    }
  }
  finish();
  return h("div.prose", blocks);
}

function inline(text) {
  const line = h("span");
  let done = 0;
  for (const { 0: whole, 1: escaped, 3: code, 4: bold, index } of text.matchAll(INLINE)) {
    line.append(text.slice(done, index), escaped ?? (code ? h("code", code) : h("b", inline(bold))));
    done = index + whole.length;
  }
  line.append(text.slice(done));
  return line;
}
