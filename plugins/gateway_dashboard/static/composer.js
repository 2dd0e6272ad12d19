// Writing to a session. Words and files stay here until the gateway has stored them.

import { get, path, SafePoster, upload } from "./api.js";
import { button, failure } from "./controls.js";
import { followingEnd, h } from "./dom.js";
import { bytes } from "./format.js";
import { kept, redraw } from "./state.js";

const MAX_FILES = 10;
const hasKeyboard = matchMedia("(pointer: fine)");

const composers = new Map();

export function composerOf(session) {
  if (!composers.has(session)) composers.set(session, new Composer(session));
  return composers.get(session);
}

class Composer {
  #session;
  #poster = new SafePoster();
  #text;
  /** Each has its `file`, and once that is uploaded its `id`. */
  #files = [];
  /** The texts that are stored but not yet with the agent, by their ids. They can still be refused. */
  #queued = new Map();
  #error = null;
  #isSending = false;

  constructor(session) {
    this.#session = session;
    this.#text = kept.get(`draft:${session}`) ?? "";
  }

  async send(text, { steer = false, files = [] } = {}) {
    const route = path`/sessions/${this.#session}/messages`;
    const message = await this.#poster.post(route, { text, steer, files, wait: 0 });
    if (message.text === null) this.#queued.set(message.id, text);
  }

  async refresh() {
    for (const [id, text] of this.#queued) {
      const message = await get(path`/sessions/${this.#session}/messages/${id}`).catch((error) => error);
      if (message.state === "queued" || message.isUnsure || message.status === 429) break; // Later ones wait behind it.
      this.#queued.delete(id);
      if (message instanceof Error) {
        this.#error = `A message has failed. ${message.message}`;
        this.#write([text, this.#text].filter(Boolean).join("\n\n"));
      }
    }
  }

  #write(text) {
    this.#text = text;
    kept.set(`draft:${this.#session}`, text);
    redraw();
  }

  #attach(files) {
    const all = [...this.#files, ...[...files].map((file) => ({ file }))];
    this.#error = all.length > MAX_FILES ? `A message takes at most ${MAX_FILES} files.` : null;
    if (!this.#error) this.#files = all;
    redraw();
  }

  async #submit(steer) {
    const [text, attached] = [this.#text, this.#files];
    if (this.#isSending || !(text.trim() || attached.length)) return;
    this.#isSending = true;
    this.#error = null;
    redraw();
    try {
      for (const each of attached) each.id ??= await uploaded(this.#session, each.file);
      await this.send(text, { steer, files: attached.map(({ id }) => id) });
      this.#write(this.#text.startsWith(text) ? this.#text.slice(text.length) : this.#text);
      this.#files = this.#files.filter((each) => !attached.includes(each));
      const transcript = document.getElementById("transcript");
      if (transcript) followingEnd.after(transcript);
    } catch (error) {
      const advice = " If it arrived after all, sending it again will not double it.";
      this.#error = `Not sent. ${error.message}${error.isUnsure ? advice : ""}`;
    } finally {
      this.#isSending = false;
      redraw();
    }
  }

  view(session) {
    const steers = session.busy && session.steers;
    const take = (event, files) => {
      if (!files.length) return;
      event.preventDefault();
      this.#attach(files);
    };
    const onkeydown = (event) => {
      const sends = hasKeyboard.matches ? !event.shiftKey : event.ctrlKey || event.metaKey;
      if (event.key !== "Enter" || event.isComposing || !sends) return;
      event.preventDefault();
      this.#submit(!event.altKey);
    };
    const label = steers ? "Steer" : session.busy ? "Queue" : "Send";
    return h(
      "div.composer",
      {
        ondragover: (event) => event.dataTransfer.types.includes("Files") && event.preventDefault(),
        ondrop: (event) => take(event, event.dataTransfer.files),
      },
      h(
        "div.narrow",
        failure(this.#error),
        /^\/\w+(\s|$)/.test(this.#text) &&
          h("p.quiet", "Commands work only in a chat. This goes to the agent as text."),
        this.#files.length > 0 &&
          h(
            "div.line.attached",
            { tabindex: -1 },
            this.#files.map((each) => this.#chip(each)),
          ),
        h(
          "div.writing",
          { "aria-busy": this.#isSending, "data-steers": steers },
          h("textarea", {
            rows: 1,
            "aria-label": "Message",
            placeholder: steers ? "Steer this turn, or queue for the next" : `Write to ${session.agent}`,
            value: this.#text,
            oninput: ({ target }) => this.#write(target.value),
            onpaste: (event) => take(event, event.clipboardData.files),
            onkeydown,
            after: growWithText,
          }),
          this.#picker(),
          steers &&
            button("Queue", () => this.#submit(false), { key: "queue", title: "For the next turn (Alt+Enter)" }),
          button(label, () => this.#submit(true), { kind: "primary" }),
        ),
      ),
    );
  }

  #picker() {
    const onchange = ({ target }) => {
      this.#attach(target.files);
      target.value = "";
    };
    return h("label.button.attach", "Attach", h("input.unseen", { type: "file", multiple: true, onchange }));
  }

  #chip(each) {
    const remove = () => {
      this.#files = this.#files.filter((other) => other !== each);
    };
    const label = [each.file.name, " ", h("span.quiet", bytes(each.file.size)), " ✕"];
    return button(label, remove, { "aria-label": `Remove ${each.file.name}` });
  }
}

async function uploaded(session, file) {
  try {
    return (await upload(session, file)).id;
  } catch (error) {
    throw new Error(`${file.name} (${bytes(file.size)}) could not be uploaded. ${error.message}`);
  }
}

/** Not every browser has `field-sizing`. */
export function growWithText(textarea) {
  if (CSS.supports("field-sizing", "content")) return;
  textarea.rows = textarea.value.split("\n").reduce((rows, line) => rows + 1 + Math.floor(line.length / 40), 0);
}
