// What was said and done in a session, down to what its agent is writing now.

import { address } from "./address.js";
import { get, path, query } from "./api.js";
import { approvalCards } from "./approvals.js";
import { button, failure } from "./controls.js";
import { followingEnd, h } from "./dom.js";
import { sentFile } from "./files.js";
import { count, moment } from "./format.js";
import { prose } from "./prose.js";
import { redraw, sleep, state } from "./state.js";
import { taskRows } from "./tasks.js";

const PAGE = 100;
/** Each request counts towards the key's limit, and a busy turn adds entries all the time. */
const BETWEEN_REQUESTS = 400;
const MARKS = { ok: "✓", failed: "✗", unfinished: "…" };

export class Transcript {
  #id;
  #undo;
  #entries = null;
  #isComplete = true;
  #isLoading = false;
  #error = null;
  /** While earlier entries are put in above, the distance from the end that is to stay. */
  #fromEnd = null;
  /** Where the reader has scrolled to, for their return from the changes. Null at the end. */
  #scrolledTo = null;
  /** The latest news of the session that had a draft. */
  #writing = null;

  constructor(id, undo) {
    this.#id = id;
    this.#undo = undo;
  }

  async catchUp() {
    if (this.#isLoading) return;
    this.#isLoading = true;
    try {
      while (this.#isBehind) {
        const page = await this.#page({ after: this.#entries?.at(-1)?.id });
        const joins = this.#entries && page.length < PAGE;
        if (!joins) this.#isComplete = page.length < PAGE;
        this.#entries = joins ? [...this.#entries, ...page] : page;
        this.#error = null;
        redraw();
        await sleep(BETWEEN_REQUESTS);
      }
    } catch (error) {
      this.#error = error.message; // The next poll tries again.
    } finally {
      this.#isLoading = false;
    }
  }

  get #isBehind() {
    if (state.session?.id !== this.#id) return false;
    return !this.#entries || (state.session.last_entry ?? 0) > (this.#entries.at(-1)?.id ?? 0);
  }

  async #page(stretch) {
    const entries = await get(path`/sessions/${this.#id}/transcript` + query({ limit: PAGE, ...stretch }));
    return entries.map((entry) => ({ ...entry, view: entryView(entry, this.#id) }));
  }

  async #loadEarlier() {
    const before = this.#entries[0].id;
    const page = await this.#page({ before });
    if (before !== this.#entries[0].id) return;
    const scroller = document.getElementById("transcript");
    this.#fromEnd = scroller && scroller.scrollHeight - scroller.scrollTop;
    this.#entries = [...page, ...this.#entries];
    this.#isComplete = page.length < PAGE;
  }

  view(session, turns) {
    const problem = state.live && failure(this.#error);
    if (!this.#entries) return h("div.scroller", problem || h("p.empty", "Loading…"));
    const after = (scroller, wasAtEnd) => {
      if (this.#fromEnd) scroller.scrollTop = scroller.scrollHeight - this.#fromEnd;
      else if (wasAtEnd === undefined && this.#scrolledTo !== null) scroller.scrollTop = this.#scrolledTo;
      else followingEnd.after(scroller, wasAtEnd);
      this.#fromEnd = null;
    };
    const onscroll = ({ target }) => {
      if (target.isConnected) this.#scrolledTo = followingEnd.before(target) ? null : target.scrollTop;
    };
    return h(
      "div.scroller",
      {
        key: "loaded",
        id: "transcript",
        tabindex: 0,
        role: "region",
        "aria-label": "Transcript",
        ...followingEnd,
        after,
        onscroll,
      },
      h(
        "div.narrow",
        !this.#isComplete && button("Show earlier", () => this.#loadEarlier(), { kind: "more" }),
        h("div", { role: "log" }, this.#items(turns)),
        !this.#entries.length &&
          h("p.empty", session.usage.turns ? "Its history has expired." : "Nothing has been said yet."),
        problem,
        this.#draft(session),
        underWay(session),
        session.background.length > 0 && h("ul.card.rows", { "aria-label": "Background tasks" }, taskRows(session)),
        approvalCards(this.#id),
      ),
    );
  }

  /** Drafts and entries come by different ways, and a text must neither show twice nor blink. */
  #draft(session) {
    if (session.draft || !this.#isBehind) this.#writing = session;
    const { agent, draft, markup, last_entry: before } = this.#writing ?? {};
    if (!draft || this.#entries.some(({ id, role }) => id > before && role === "assistant")) return null;
    return h("div.entry.assistant", { id: "draft" }, h("div.byline", `${agent} is writing`), prose(markup));
  }

  /** The entries, and among them a receipt for each turn that changed files. */
  #items(turns) {
    const start = this.#isComplete ? 0 : this.#entries[0].at;
    const due = turns.filter((turn) => turn.files && turn.ended_at >= start);
    const plans = state.approvals.filter((ask) => ask.session === this.#id && ask.kind === "plan");
    const items = [];
    for (const entry of this.#entries) {
      while (due.at(-1)?.ended_at < entry.at) items.push(this.#receipt(due.pop()));
      const isOnCard = plans.some((ask) => ask.detail === entry.text && ask.asked_at <= entry.at);
      if (!isOnCard) items.push(entry.view);
    }
    return [...items, ...due.reverse().map((turn) => this.#receipt(turn))];
  }

  #receipt(turn) {
    return h(
      "div.line.receipt",
      { key: turn.id },
      h("span.grow", `${count(turn.files, "file")} changed`, turn.undone && ", and undone"),
      h("a.button", { href: address.changes(this.#id, { turn: turn.id }) }, "Review"),
      this.#undo.button(turn),
    );
  }
}

function underWay({ busy, draft, running, held, state: phase, machine }) {
  return [
    phase === "unreachable" && h("p.activity", `Waiting for ${machine || "a machine"}, which is out of reach.`),
    phase === "working" &&
      busy &&
      !draft &&
      (running.length ? running : ["Working"]).map((text) => h("p.activity.clip", text)),
    held.map((excerpt) => h("p.quiet.clip.held", `Queued: ${excerpt}`)),
  ];
}

function entryView({ id, role, author, text, at, markup, step, files }, session) {
  if (role === "tool") return stepView(id, author ?? "tool", step ?? { text });
  const sent = files.map((file) => sentFile(session, file));
  if (role === "note") return h("div.note", { key: id }, prose(markup), sent);
  return h(
    `div.entry.${role}`,
    { key: id },
    h("div.byline", author ?? state.session?.agent, " · ", h("time", moment(at))),
    role === "user" ? h("p.verbatim", text) : prose(markup),
    sent,
  );
}

/** Of a call whose turn is no longer kept, there is only the `text`. */
function stepView(key, tool, { text, outcome, exit_code: code, output }) {
  const ending = code ? `exit ${code}` : outcome !== "ok" && outcome;
  return h(
    "details.step",
    { key, "data-outcome": outcome },
    h(
      "summary.line",
      h("span.mark", MARKS[outcome] ?? "·"),
      h("b", tool),
      " ",
      h("span.command.grow", text),
      ending && h("span.ending", ending),
    ),
    output ? h("pre", output) : h("p.quiet", outcome ? "It printed nothing." : "Its output is not kept."),
  );
}
