// One session: its heading, and below that its transcript or its changes.

import { address } from "./address.js";
import { path, post, Resource } from "./api.js";
import { composerOf } from "./composer.js";
import { badge, button, toast, viewHeading } from "./controls.js";
import { h } from "./dom.js";
import { compact, count, dollars, joined, stateOf, titleOf, whereabouts } from "./format.js";
import { guarded, SETTLING_TIME } from "./press-guard.js";
import { Review } from "./review.js";
import { sleep, state } from "./state.js";
import { stopTask } from "./tasks.js";
import { Transcript } from "./transcript.js";
import { parentLink } from "./tree.js";
import { UndoDialog } from "./undo.js";

export class SessionPage {
  #turns = new Resource();
  #transcript;
  #review;
  #undo;
  #wasBusy = false;

  constructor(id) {
    this.id = id;
    this.#undo = new UndoDialog(id, () => this.#loadTurns());
    this.#transcript = new Transcript(id, this.#undo);
    this.#review = new Review(id, this.#undo);
  }

  /** The stream has news of the session. */
  update() {
    if (!state.session) return;
    this.#transcript.catchUp();
    if (this.#wasBusy && !state.session.busy) this.#loadTurns();
    this.#wasBusy = state.session.busy;
  }

  /** The address has changed, and names this session still. */
  arrive() {
    this.#review.expire();
  }

  refresh() {
    return Promise.all([this.#transcript.catchUp(), this.#loadTurns(), composerOf(this.id).refresh()]);
  }

  #loadTurns() {
    return this.#turns.load(path`/sessions/${this.id}/turns?limit=200`);
  }

  view({ view, scope }) {
    const { session } = state;
    if (session === undefined) return h("p.empty", "Loading…");
    if (session === null) {
      return h(
        "div.empty",
        h("p", "There is no such session. It may have been deleted."),
        h("a", { href: address.home }, "All sessions"),
      );
    }
    const turns = this.#turns.data;
    return h(
      "div.pane",
      { key: this.id },
      heading(session, view),
      view === "changes"
        ? this.#review.view(session, scope, turns)
        : [this.#transcript.view(session, turns ?? []), composerOf(this.id).view(session)],
      this.#undo.view(),
    );
  }
}

function heading(session, view) {
  const { input_tokens, output_tokens, cost_usd } = session.usage;
  const usage = joined(session.model, `${compact(input_tokens + output_tokens)} tokens`, dollars(cost_usd));
  const others = state.approvals.filter((ask) => ask.session !== session.id).length;
  const tab = (name, label) =>
    h("a", { href: address[name](session.id), "aria-current": view === name && "page" }, label);
  return h(
    "div.session-heading",
    h("a.back", { href: address.home, "aria-label": "All sessions" }, "‹"),
    h(
      "div.about",
      h("div.line", viewHeading(titleOf(session), "h2.clip"), badge(stateOf(session))),
      h("p.quiet.clip", whereabouts(session), h("span.wide-only", ` · ${usage}`)),
      parentLink(session),
    ),
    h("nav.tabs", { "aria-label": "Session" }, tab("transcript", "Transcript"), tab("changes", "Changes")),
    h(
      "div.line.actions",
      others > 0 && h("a.narrow-only", { href: address.approvals }, badge("asking", `${others} asking`)),
      stopButton(session),
    ),
  );
}

/** Between turns it is background work that is busy, or that asks. */
function stopButton(session) {
  if (session.busy) return button("Stop turn", () => stopTurn(session), { key: "turn" });
  const tasks = session.background.filter((task) => task.kind !== "wakeup");
  const stop = () => Promise.all(tasks.map((task) => stopTask(session, task)));
  return tasks.length > 0 && button(`Stop ${count(tasks.length, "task")}`, stop, { key: "tasks", ...guarded });
}

async function stopTurn(session) {
  const { stopped } = await post(path`/sessions/${session.id}/stop`);
  if (!stopped) toast("That turn had ended already.");
  else if (session.background.length) toast("Stopping the turn. Background tasks go on until you stop them too.");
  await sleep(SETTLING_TIME); // A second tap would stop a queued message's turn too.
}
