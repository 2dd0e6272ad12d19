// A session's changes: choosing which, the list of files, and sending the comments on them.

import { address, go } from "./address.js";
import { get, path, query, Resource } from "./api.js";
import { Comments } from "./comments.js";
import { composerOf } from "./composer.js";
import { button, failure, form, select } from "./controls.js";
import { lineCounts, linesOf } from "./diff.js";
import { h } from "./dom.js";
import { count, moment } from "./format.js";
import { redraw } from "./state.js";

const isWide = matchMedia("(min-width: 1000px)");
isWide.onchange = redraw;

export class Review {
  #session;
  #undo;
  #comments;
  #diff = new Resource();
  #scope = null;
  /** The turns that had changed files when the diff was loaded, and the transcript's last entry. */
  #loadedAfter = {};
  #revision = "";
  /** The description of all files, and what it was made from. Most redraws leave it alone. */
  #described = { from: [] };

  constructor(session, undo) {
    this.#session = session;
    this.#undo = undo;
    this.#comments = new Comments(session);
  }

  #route(more) {
    return path`/sessions/${this.#session}/diff` + query({ ...this.#scope, highlight: true, ...more });
  }

  /** Files may have changed in ways that the gateway does not see. */
  expire() {
    this.#loadedAfter = {};
  }

  #load(session) {
    this.#loadedAfter.entry = session.last_entry;
    return this.#diff.load(this.#route());
  }

  /** While the agent works, the diff stays as it is being read. Returns whether it is behind. */
  #follow(session, scope, turns) {
    const changes = JSON.stringify(turns.filter((turn) => turn.files).map((turn) => [turn.id, turn.undone]));
    const isFinal = turns.some((turn) => turn.ended_at && String(turn.id) === scope.turn);
    const isBehind = !isFinal && session.last_entry !== this.#loadedAfter.entry;
    const isNew = JSON.stringify(scope) !== JSON.stringify(this.#scope);
    if (isNew) {
      this.#diff = new Resource();
      this.#scope = scope;
      this.#revision = scope.revision ?? "";
    } else if (changes === this.#loadedAfter.changes && (session.busy || !isBehind)) {
      return isBehind;
    }
    this.#loadedAfter = { changes };
    this.#load(session);
    return false;
  }

  /** Among many files a long one is only listed, and so is what lies in a crowded folder. */
  async #loadWhole(file) {
    const diff = this.#diff;
    const { files } = await get(this.#route({ path: file.path }));
    if (!files.length || files[0].omitted === file.omitted) throw new Error("That is too large to show.");
    diff.data = { ...diff.data, files: diff.data.files.flatMap((other) => (other === file ? files : [other])) };
  }

  async #send(session) {
    await this.#comments.send((text) => composerOf(this.#session).send(text));
    if (!this.#comments.all.length) go(address.transcript(session.id));
  }

  view(session, scope, turns) {
    if (!turns) return h("p.empty", "Loading…");
    const isBehind = this.#follow(session, scope, turns);
    const { data, error } = this.#diff;
    return [
      this.#toolbar(session, turns, isBehind),
      h(
        "div.scroller",
        { key: JSON.stringify(scope), id: "review", tabindex: -1 },
        failure(error?.message),
        data ? this.#files(data) : !error && h("p.empty", "Loading…"),
      ),
      this.#comments.tray(session, () => this.#send(session)),
    ];
  }

  #toolbar(session, turns, isBehind) {
    const { turn: chosen = "", revision } = this.#scope;
    const turn = turns.find(({ id }) => id === this.#diff.data?.turn);
    const label = (each) =>
      each.ended_at ? `Turn of ${moment(each.started_at)} · ${count(each.files, "file")}` : "This turn so far";
    const options = [
      ["", "Uncommitted changes"],
      ...turns
        .filter((each) => each.files || !each.ended_at || each === turn)
        .map((each) => [String(each.id), label(each)]),
      ["since", "Since a revision…"],
    ];
    const choose = (value) =>
      go(address.changes(this.#session, value === "since" ? { revision: "HEAD~1" } : { turn: value }));
    const oninput = ({ target }) => {
      this.#revision = target.value;
    };
    return h(
      "div.line.toolbar",
      select("Which changes", revision ? "since" : String(turn?.id ?? chosen), options, choose),
      revision &&
        form(
          "form.line",
          () => go(address.changes(this.#session, { revision: this.#revision })),
          h("input", {
            "aria-label": "Revision",
            size: 12,
            required: true,
            autocapitalize: "off",
            value: this.#revision,
            oninput,
          }),
          h("button", { type: "submit" }, "Compare"),
        ),
      isBehind && h("span.quiet", "The agent has worked since this was loaded."),
      !turn?.ended_at && button("Refresh", () => this.#load(session), { key: "refresh" }),
      turn?.files > 0 && this.#undo.button(turn),
    );
  }

  #files(diff) {
    const from = [diff, isWide.matches, this.#comments.all];
    if (from.some((part, index) => part !== this.#described.from[index])) {
      this.#described = { from, view: this.#describe(diff) };
    }
    return this.#described.view;
  }

  #describe({ files, notes }) {
    const shown = new Set();
    const sections = files.map((file, index) => this.#section(file, index, shown));
    return h(
      "div.review",
      files.length > 0 && fileList(files),
      h(
        "div.files",
        notes.map((note) => h("p.quiet.remark", note)),
        this.#comments.elsewhere(shown),
        files.length ? sections : h("p.empty", "There are no changes."),
      ),
    );
  }

  #section(file, index, shown) {
    const canLoad = ["long", "folder"].includes(file.omitted);
    return h(
      "details.card.file-diff",
      { key: file.path, id: `file-${index}`, open: true },
      h("summary.line", h("h3", file.path), h("span.quiet.grow", file.remarks.join(" · ")), lineCounts([file])),
      linesOf(file, { split: isWide.matches, comments: this.#comments, shown }),
      canLoad && button("Show this one", () => this.#loadWhole(file), { kind: "more" }),
    );
  }
}

function fileList(files) {
  const jump = (index) => {
    const section = document.getElementById(`file-${index}`);
    section.open = true;
    section.scrollIntoView();
    section.firstChild.focus({ preventScroll: true });
  };
  const item = (file, index) => {
    const [, folder, name] = file.path.match(/^(.*\/)?(.*)$/);
    const label = [h("span.grow", h("span.quiet", folder), name), lineCounts([file])];
    return h(
      "li",
      { key: file.path },
      button(label, () => jump(index), { kind: "line" }),
    );
  };
  return h(
    "details.file-list",
    { open: isWide.matches || files.length <= 5 },
    h("summary.line", h("b.grow", count(files.length, "file")), lineCounts(files)),
    h("ul", files.map(item)),
  );
}
