// Writing to a session. Words and files stay here until the gateway has stored them.

import { approvalRoute, get, path, post, postOnce, upload } from "./api.js";
import { button, failure, growWithText } from "./controls.js";
import { followingEnd, h } from "./dom.js";
import { bytes } from "./format.js";
import { kept, redraw, state } from "./state.js";

const MAX_FILES = 10;
const hasKeyboard = matchMedia("(pointer: fine)");

const composers = new Map();

export function composerOf(session) {
  if (!composers.has(session)) composers.set(session, new Composer(session));
  return composers.get(session);
}

class Composer {
  #session;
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
    const message = await postOnce(route, { text, steer, files, wait: 0 });
    if (message.text === null) this.#queued.set(message.id, text);
  }

  async refresh() {
    for (const [id, text] of this.#queued) {
      const message = await get(path`/sessions/${this.#session}/messages/${id}`).catch((error) => error);
      if (message.state === "queued" || message.isUnsure || message.status === 429) break; // Later ones wait behind it.
      this.#queued.delete(id);
      if (message instanceof Error) {
        this.#error = `A message has failed. ${message.message}`;
        this.giveBack(text);
      }
    }
  }

  /** Words that did not reach the agent go in front of what is being written. */
  giveBack(text) {
    this.#write([text, this.#text].filter(Boolean).join("\n\n"));
  }

  get #asks() {
    return state.approvals.filter((ask) => ask.session === this.#session);
  }

  /** As in a chat, words alone answer an open question or plan. */
  get #toAnswer() {
    return this.#files.length ? undefined : this.#asks.find((ask) => ask.kind !== "approval");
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
    const [text, attached, ask] = [this.#text, this.#files, steer && this.#toAnswer];
    if (this.#isSending || !(text.trim() || attached.length)) return;
    this.#isSending = true;
    this.#error = null;
    redraw();
    try {
      for (const each of attached) each.id ??= await uploaded(this.#session, each.file);
      if (ask) await post(approvalRoute(ask), { text });
      else await this.send(text, { steer, files: attached.map(({ id }) => id) });
      this.#write(this.#text.startsWith(text) ? this.#text.slice(text.length) : this.#text);
      this.#files = this.#files.filter((each) => !attached.includes(each));
      const transcript = document.getElementById("transcript");
      if (transcript) followingEnd.after(transcript);
    } catch (error) {
      const advice = " If it arrived after all, sending it again will not double it.";
      this.#error = `Not sent. ${error.message}${error.isUnsure && !ask ? advice : ""}`;
    } finally {
      this.#isSending = false;
      redraw();
    }
  }

  view(session) {
    const [label, placeholder] = purpose(session, this.#toAnswer);
    const canQueue = !["Send", "Queue"].includes(label);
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
    return h(
      "div.composer",
      {
        ondragover: (event) => event.dataTransfer.types.includes("Files") && event.preventDefault(),
        ondrop: (event) => take(event, event.dataTransfer.files),
      },
      h(
        "div.narrow",
        failure(this.#error),
        this.#hints(session).map((hint) => h("p.quiet", hint)),
        this.#files.length > 0 &&
          h(
            "div.line.attached",
            { tabindex: -1 },
            this.#files.map((each) => this.#chip(each)),
          ),
        h(
          "div.writing",
          { "aria-busy": this.#isSending, "data-two-ways": canQueue },
          h("textarea", {
            rows: 1,
            "aria-label": "Message",
            placeholder,
            value: this.#text,
            oninput: ({ target }) => this.#write(target.value),
            onpaste: (event) => take(event, event.clipboardData.files),
            onkeydown,
            after: growWithText,
          }),
          this.#picker(),
          canQueue &&
            button("Queue", () => this.#submit(false), { key: "queue", title: "For the next turn (Alt+Enter)" }),
          button(label, () => this.#submit(true), { kind: "primary" }),
        ),
      ),
    );
  }

  #hints(session) {
    const isHeldUp = this.#text && session.busy && this.#asks.length && !this.#toAnswer;
    return [
      /^\/\w+(\s|$)/.test(this.#text) && "Commands work only in a chat. This goes to the agent as text.",
      isHeldUp && "The agent may not read this until its open request has been answered.",
    ].filter(Boolean);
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

/** What the main button does, as its label and as the field's placeholder. */
function purpose(session, ask) {
  if (ask) return ["Reply", ask.question ? "Answer the question" : "Say what should change in the plan"];
  if (session.busy && session.steers) return ["Steer", "Steer this turn, or queue for the next"];
  return [session.busy ? "Queue" : "Send", `Write to ${session.agent}`];
}

async function uploaded(session, file) {
  try {
    return (await upload(session, file)).id;
  } catch (error) {
    throw new Error(`${file.name} (${bytes(file.size)}) could not be uploaded. ${error.message}`);
  }
}
