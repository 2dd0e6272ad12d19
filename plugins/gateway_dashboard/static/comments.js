// Comments on the lines of a diff. They are kept as they are typed, and go to the agent as one message.

import { button, form, growWithText } from "./controls.js";
import { h } from "./dom.js";
import { count } from "./format.js";
import { drawNow, kept, redraw } from "./state.js";

const MAX_QUOTED = 300;

const where = ({ path, sign, line }) => (sign === "-" ? `${path}, the removed line ${line}` : `${path}:${line}`);

export class Comments {
  /** A new array whenever one comes or goes. Each has its line's `path`, `sign`, `line` and `code`. */
  all;
  #name;
  #summary;
  #toFocus = null;

  constructor(session) {
    this.#name = `comments:${session}`;
    ({ all: this.all = [], summary: this.#summary = "" } = kept.get(this.#name) ?? {});
  }

  #keep() {
    kept.set(this.#name, { all: this.#written, summary: this.#summary });
    redraw();
  }

  get #written() {
    return this.all.filter((comment) => comment.text.trim());
  }

  on(path) {
    return this.all.filter((comment) => comment.path === path);
  }

  /** A line that has been rewritten since is not the one that was commented on. */
  isAt(comment, place) {
    return comment.line === place.line && comment.code === place.code && where(comment) === where(place);
  }

  begin(place) {
    this.#toFocus = this.all.find((comment) => this.isAt(comment, place)) ?? { ...place, text: "" };
    this.all = [...new Set([...this.#written, this.#toFocus])];
    drawNow();
  }

  #clear() {
    this.all = [];
    this.#summary = "";
    this.#keep();
  }

  /** What is typed while the message is on its way stays for the next. */
  async send(sendText) {
    const [texts, summary] = [new Map(this.#written.map((comment) => [comment, comment.text])), this.#summary];
    await sendText(this.#message());
    const isLeft = (comment) => (texts.has(comment) ? texts.get(comment) !== comment.text : comment.text.trim());
    this.all = this.all.filter(isLeft);
    if (this.#summary === summary) this.#summary = "";
    this.#keep();
  }

  #message() {
    const inOrder = this.#written.sort((a, b) => a.path.localeCompare(b.path) || a.line - b.line);
    const each = inOrder.map(
      (comment) => `${where(comment)}\n> ${comment.code.slice(0, MAX_QUOTED)}\n${comment.text.trim()}`,
    );
    return ["Review comments:", this.#summary.trim(), ...each].filter(Boolean).join("\n\n");
  }

  editor(comment) {
    const leave = (element, { remove }) => {
      const gutters = element.closest(".comment").previousElementSibling?.querySelectorAll(".gutter") ?? [];
      gutters[comment.sign === "-" ? 0 : gutters.length - 1]?.focus();
      if (remove) this.all = this.all.filter((other) => other !== comment);
      this.#keep();
    };
    const oninput = ({ target }) => {
      comment.text = target.value;
      growWithText(target);
      this.#keep();
    };
    const after = (textarea) => {
      textarea.value = comment.text;
      growWithText(textarea);
      if (this.#toFocus !== comment) return;
      this.#toFocus = null;
      textarea.focus();
    };
    return h(
      "div.comment",
      { key: where(comment), "data-removed": comment.sign === "-" },
      h("textarea", {
        rows: 1,
        "aria-label": `Comment on ${where(comment)}`,
        placeholder: `Comment on ${comment.sign === "-" ? "removed " : ""}line ${comment.line}`,
        onkeydown: ({ key, target }) => {
          if (key === "Escape") leave(target, { remove: !comment.text.trim() });
        },
        oninput,
        after,
      }),
      h("button", { type: "button", onclick: ({ target }) => leave(target, { remove: true }) }, "Remove"),
    );
  }

  /** Those that are not `shown` will be sent all the same, and so must be seen. */
  elsewhere(shown) {
    const others = this.all.filter((comment) => !shown.has(comment));
    const item = (comment) => [h("p.quiet", where(comment), " ", h("code", comment.code.trim())), this.editor(comment)];
    return (
      others.length > 0 &&
      h("section.card.elsewhere", h("h3", "Comments on lines that are not shown here"), others.map(item))
    );
  }

  tray(session, send) {
    const written = this.#written.length;
    if (!(written || this.#summary)) return h("p.quiet.tray", "Press a line’s number to comment on it.");
    const oninput = ({ target }) => {
      this.#summary = target.value;
      this.#keep();
    };
    const discard = () => confirm("Discard your comments?") && this.#clear();
    return form(
      "form.line.tray",
      send,
      h("input.grow", {
        "aria-label": "Overall comment",
        placeholder: "Anything else?",
        value: this.#summary,
        oninput,
      }),
      button("Discard", discard),
      h("button.primary", { type: "submit" }, `${session.busy ? "Queue" : "Send"} ${count(written, "comment")}`),
    );
  }
}
