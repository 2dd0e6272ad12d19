// Undoing a turn: what that would do, and then doing it.

import { path, post } from "./api.js";
import { button, failure, toast } from "./controls.js";
import { h, whenNew } from "./dom.js";
import { count, moment } from "./format.js";
import { guarded } from "./press-guard.js";
import { redraw } from "./state.js";

export class UndoDialog {
  #session;
  #onRestored;
  #open = null;

  constructor(session, onRestored) {
    this.#session = session;
    this.#onRestored = onRestored;
  }

  button(turn) {
    return button(turn.undone ? "Redo" : "Undo", () => this.#preview(turn));
  }

  async #preview(turn) {
    const preview = await post(path`/sessions/${this.#session}/undo`, { turn: turn.id, redo: turn.undone });
    this.#open = { turn, ...preview, error: null };
  }

  async #restore(open) {
    try {
      const { files } = await post(path`/sessions/${this.#session}/undo/${open.token}`);
      const changed = open.files.length - files.length;
      toast(
        `${count(files.length, "file")} restored.${changed ? ` ${changed} had changed meanwhile, and stayed.` : ""}`,
      );
      close();
      await this.#onRestored();
    } catch (error) {
      open.error = error.message;
    }
  }

  view() {
    if (!this.#open) return null;
    const open = this.#open;
    const { turn, token, files, left_alone: leftAlone, notes, error } = open;
    const title = turn.undone ? "Take that undo back?" : `Undo the turn of ${moment(turn.started_at)}?`;
    const onclose = () => {
      this.#open = null;
      redraw();
    };
    return h(
      "dialog.card",
      { id: "undo", "aria-label": title, onclose, ...whenNew((dialog) => dialog.showModal()) },
      h("h2", title),
      !token && h("p", leftAlone.length ? "Nothing can be restored." : "Those files are already as they were."),
      h(
        "ul.outcomes",
        { tabindex: 0, "aria-label": "Files" },
        files.map((file) => h("li", h("span.action", file.action), " ", h("code", file.path))),
        leftAlone.map((file) =>
          h("li", h("span.action", "leave alone"), " ", h("code", file.path), h("span.quiet", ` ${file.reason}`)),
        ),
      ),
      token && notes.map((note) => h("p.quiet", note)),
      failure(error),
      h(
        "div.line.choices",
        button(token ? "Cancel" : "Close", close, { autofocus: true }),
        token && button("Restore", () => this.#restore(open), { kind: "primary", ...guarded }),
      ),
    );
  }
}

const close = () => document.getElementById("undo")?.close();
