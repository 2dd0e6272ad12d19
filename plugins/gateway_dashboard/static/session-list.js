// The list of all sessions, with its search and filters.

import { address } from "./address.js";
import { get, query, Resource } from "./api.js";
import { badge, button, failure, select } from "./controls.js";
import { h } from "./dom.js";
import { count, joined, since, titleOf, whereabouts } from "./format.js";
import { kept, state } from "./state.js";

const TYPING_PAUSE = 200;
// Whether a session at rest has a process says nothing of its use.
const RANK = { asking: 0, unreachable: 1, working: 2, waiting: 3, idle: 4, stopped: 4, archived: 5 };

const filters = kept.get("filters") ?? { query: "", project: "", person: "", machine: "", state: "" };
const firstPage = new Resource();
let laterPages = [];
let typingTimer;

const route = (offset) => `/sessions/search${query({ ...filters, offset })}`;
const isFiltered = () => Object.values(filters).some(Boolean);

export const stateOf = (session) => (session.archived ? "archived" : session.state);

/** A search of the history is too much work to repeat unasked. */
export function refreshSessionList() {
  if (!(filters.query && firstPage.data && !firstPage.error)) return firstPage.load(route());
}

function filter(name, value, pause = 0) {
  filters[name] = value;
  kept.set("filters", filters);
  clearTimeout(typingTimer);
  typingTimer = setTimeout(() => {
    laterPages = [];
    firstPage.load(route());
  }, pause);
}

async function loadMore(offset) {
  const asked = route();
  const { sessions } = await get(route(offset));
  if (asked === route()) laterPages = [...laterPages, ...sessions];
}

/** What was found, in the states that the stream has given since. */
function listed(found) {
  const sessions = new Map([...laterPages, ...found].map((session) => [session.id, session]));
  for (const session of state.status.sessions) {
    const belongs = sessions.has(session.id) || (!isFiltered() && session.state !== "stopped");
    if (belongs) sessions.set(session.id, { ...sessions.get(session.id), ...session });
  }
  const order = (a, b) => RANK[stateOf(a)] - RANK[stateOf(b)] || b.pinned - a.pinned || b.used_at - a.used_at;
  return [...sessions.values()].sort(order);
}

export function sessionList(chosen) {
  const { sessions = [], total = 0, ...choices } = firstPage.data ?? {};
  const fetched = sessions.length + laterPages.length;
  const rows = listed(sessions);
  const none = isFiltered() ? "No session matches." : "No sessions yet. Start one, or write to your bot.";
  return h(
    "nav.sidebar",
    { "aria-label": "Sessions" },
    h(
      "div.finder",
      { role: "search" },
      h(
        "div.line",
        h("input.grow", {
          type: "search",
          placeholder: "Search sessions",
          "aria-label": "Search sessions",
          value: filters.query,
          oninput: ({ target }) => filter("query", target.value, TYPING_PAUSE),
        }),
        h("a.button.primary", { href: address.newSession, "aria-label": "New session" }, "New"),
      ),
      filterMenus(choices),
    ),
    h(
      "div.scroller",
      { id: "sessions", tabindex: -1, "data-landing": true },
      state.live && failure(firstPage.error?.message),
      isFiltered() && total > 0 && h("p.quiet.found", { role: "status" }, count(total, "session")),
      rows.map((session) => row(session, session.id === chosen)),
      firstPage.data && !rows.length && h("p.empty", { role: "status" }, none),
      fetched < total && button(`Show more (${total - fetched})`, () => loadMore(fetched), { kind: "more" }),
    ),
  );
}

function filterMenus({ projects = [], people = [], machines = [] }) {
  const menu = (name, label, values) => {
    const named = [...new Set([...values, filters[name]])].filter(Boolean);
    const options = [["", label], ...named.map((value) => [value, value === "." ? "This machine" : value])];
    return select(label, filters[name], options, (value) => filter(name, value), {
      "data-set": Boolean(filters[name]),
    });
  };
  return h(
    "div.filters",
    menu("project", "Project", projects),
    menu("person", "Person", people),
    (machines.length > 1 || filters.machine) && menu("machine", "Machine", machines),
    menu("state", "State", Object.keys(RANK)),
  );
}

function row(session, isChosen) {
  return h(
    "a.session",
    { key: session.id, href: address.transcript(session.id), "aria-current": isChosen },
    h("span.line", h("b.clip.grow", titleOf(session)), since(session.used_at)),
    h(
      "span.line",
      stateOf(session) !== "stopped" && badge(stateOf(session)),
      h("span.quiet.grow", joined(whereabouts(session), session.queued && `${session.queued} queued`)),
    ),
    session.excerpt && h("span.quiet.excerpt", session.excerpt),
  );
}
