// The list of sessions, and the transcript of the chosen one.

import { call, get, path } from "./api.js";
import { $, attempt, badge, button, fill, h } from "./dom.js";
import { compact, date, dollars, since, titleOf } from "./format.js";
import { prose } from "./prose.js";

const PAGE = 100;
// Whether a session at rest has a process says nothing of its use.
const RANK = { asking: 0, unreachable: 1, working: 2, waiting: 3, idle: 4, stopped: 4 };

export function showSessions(sessions, chosen, choose) {
  const row = (session) =>
    h(
      "button.session",
      { "data-id": session.id, onclick: () => choose(session.id) },
      h("span.line", h("span.clip.grow", titleOf(session)), since(session.used_at)),
      h(
        "span.line",
        badge(session.state),
        h("span.quiet.clip", `${session.channel} · ${session.agent}`, session.machine ? ` on ${session.machine}` : "", session.queued ? ` · ${session.queued} queued` : ""),
      ),
    );
  fill($("sessions"), ranked(sessions), row);
  for (const each of $("sessions").children) each.setAttribute("aria-current", each.dataset.id === chosen);
}

export const ranked = (sessions) =>
  [...sessions].sort((a, b) => RANK[a.state] - RANK[b.state] || b.used_at - a.used_at);

export class Transcript {
  #id;
  #session = null;
  #entries = [];
  #complete = true;
  #loading = false;
  #closed = false;

  constructor(id) {
    this.#id = id;
    $("earlier").onclick = () => attempt($("earlier"), () => this.#loadEarlier());
    this.#draw();
  }

  close() {
    this.#closed = true;
  }

  show(session) {
    this.#session = session;
    if (this.#behind) this.catchUp().catch(() => {}); // The next poll tries again.
    else this.#draw();
  }

  async catchUp() {
    if (this.#loading) return;
    this.#loading = true;
    try {
      while (this.#behind && !this.#closed) {
        const page = await get(path`/sessions/${this.#id}/history?limit=${PAGE}`);
        if (!page.length) break;
        const joins = page[0].id <= this.#entries.at(-1)?.id;
        this.#entries = [...this.#entries.filter((entry) => joins && entry.id < page[0].id), ...page];
        if (!joins) this.#complete = page.length < PAGE;
        this.#draw();
      }
    } finally {
      this.#loading = false;
    }
  }

  get #behind() {
    return (this.#session?.last_entry ?? 0) > (this.#entries.at(-1)?.id ?? 0);
  }

  async #loadEarlier() {
    const before = this.#entries[0].id;
    const page = await get(path`/sessions/${this.#id}/history?limit=${PAGE}&before=${before}`);
    if (this.#closed || before !== this.#entries[0].id) return;
    const fromTheEnd = $("scroller").scrollHeight - $("scroller").scrollTop;
    this.#entries = [...page, ...this.#entries];
    this.#complete = page.length < PAGE;
    this.#draw();
    $("scroller").scrollTop = $("scroller").scrollHeight - fromTheEnd;
  }

  #draw() {
    if (this.#closed) return;
    const [scroller, session] = [$("scroller"), this.#session];
    const following = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 40;
    const agent = session?.agent;
    fill($("heading"), session ? [{ ...session, draft: null, last_entry: null }] : [], heading);
    fill($("entries"), this.#entries, (item) => entry(item, agent));
    fill($("draft"), session?.draft ? [session.draft] : [], (text) =>
      h("div.entry.draft", h("div.quiet", `${agent} is writing`), prose(text)),
    );
    $("earlier").hidden = this.#complete;
    if (following) scroller.scrollTop = scroller.scrollHeight;
  }
}

function heading({ usage, ...session }) {
  const facts = [
    `${session.channel}:${session.chat}`,
    session.machine && `on ${session.machine}`,
    session.model,
    `${compact(usage.input_tokens + usage.output_tokens)} tokens`,
    dollars(usage.cost_usd),
  ];
  const stop = () => call("POST", path`/sessions/${session.id}/stop`);
  return h(
    "div.line",
    h("div.grow", h("h3.clip", titleOf(session)), h("div.quiet.clip", facts.filter(Boolean).join(" · "))),
    ["working", "asking", "unreachable"].includes(session.state) && button("Stop turn", stop),
  );
}

function entry({ role, author, text, at }, agent) {
  if (role === "tool") return h("div.aside.tool", h("b", author ?? "tool"), text);
  if (role === "note") return h("div.aside", prose(text));
  const byline = `${author ?? agent} · ${date(at, { weekday: "short", hour: "numeric", minute: "2-digit" })}`;
  return h(`div.entry.${role}`, h("div.quiet", byline), role === "user" ? h("p.verbatim", text) : prose(text));
}
