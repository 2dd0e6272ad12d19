// The list of all sessions, with its search and filters.

import { address } from "./address.js";
import { get, query, Resource } from "./api.js";
import { badge, button, failure, select } from "./controls.js";
import { h } from "./dom.js";
import { count, joined, since, stateOf, titleOf, whereabouts } from "./format.js";
import { kept, state } from "./state.js";
import { atDepth, nested, parentOf } from "./tree.js";

const PAGE = 50;
const MAX_PER_REQUEST = 200;
const TYPING_PAUSE = 200;
const SELDOM = 15_000;
// Whether a session at rest has a process says nothing of its use.
const RANK = { asking: 0, unreachable: 1, working: 2, waiting: 3, idle: 4, stopped: 4, archived: 5 };

const filters = kept.get("filters") ?? { query: "", project: "", person: "", machine: "", state: "" };
const found = new Resource();
let wanted = PAGE;
let loadedAt = 0;
let typingTimer;

const isFiltered = () => Object.values(filters).some(Boolean);

/** A search of the history, or a long list, is too much work for every poll. */
export function refreshSessionList() {
  const isCostly = filters.query || wanted > PAGE;
  if (!isCostly || !found.data || found.error || Date.now() - loadedAt > SELDOM) return load();
}

function load() {
  loadedAt = Date.now();
  return found.take(search({ ...filters }, wanted));
}

/** All that is shown is fetched again each time, since sessions change places. */
async function search(fields, limit, offset = 0) {
  const page = await get(`/sessions/search${query({ ...fields, offset, limit: Math.min(limit, MAX_PER_REQUEST) })}`);
  if (limit <= MAX_PER_REQUEST || page.sessions.length < MAX_PER_REQUEST) return page;
  const rest = await search(fields, limit - MAX_PER_REQUEST, offset + MAX_PER_REQUEST);
  return { ...rest, sessions: [...page.sessions, ...rest.sessions] };
}

function filter(name, value, pause = 0) {
  filters[name] = value;
  kept.set("filters", filters);
  wanted = PAGE;
  clearTimeout(typingTimer);
  typingTimer = setTimeout(load, pause);
}

function loadMore() {
  wanted += PAGE;
  return load();
}

/** What was found, in the states that the stream has given since. */
function listed(fetched) {
  const sessions = new Map(fetched.map((session) => [session.id, session]));
  for (const session of state.status.sessions) {
    const belongs = sessions.has(session.id) || (!isFiltered() && session.state !== "stopped");
    if (belongs) sessions.set(session.id, { ...sessions.get(session.id), ...session });
  }
  const order = (a, b) => RANK[stateOf(a)] - RANK[stateOf(b)] || b.pinned - a.pinned || b.used_at - a.used_at;
  return nested([...sessions.values()].sort(order));
}

export function sessionList(chosen) {
  const { sessions = [], total = 0, ...choices } = found.data ?? {};
  const fetched = sessions.length;
  const rows = listed(sessions);
  const tabStop = rows.find((session) => session.id === chosen) ?? rows[0];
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
      { id: "sessions", tabindex: -1, "data-landing": true, onkeydown: moveFocus },
      state.live && failure(found.error?.message),
      isFiltered() && total > 0 && h("p.quiet.found", { role: "status" }, count(total, "session")),
      rows.map((session) => row(session, session.id === chosen, session === tabStop)),
      found.data && !rows.length && h("p.empty", { role: "status" }, none),
      fetched < total && button(`Show more (${total - fetched})`, loadMore, { kind: "more" }),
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

/** The list is one stop for the Tab key, and the arrows move within it. */
function moveFocus(event) {
  const { target, key } = event;
  const next = { ArrowUp: target.previousElementSibling, ArrowDown: target.nextElementSibling }[key];
  if (!(target.matches(".session") && next?.matches(".session"))) return;
  event.preventDefault();
  next.focus();
}

function row(session, isChosen, isTabStop) {
  return h(
    "a.session",
    {
      key: session.id,
      href: address.transcript(session.id),
      "aria-current": isChosen,
      tabindex: isTabStop ? 0 : -1,
      ...atDepth(session.depth),
    },
    h("span.line", h("b.clip.grow", titleOf(session)), since(session.used_at)),
    h(
      "span.line",
      stateOf(session) !== "stopped" && badge(stateOf(session)),
      h("span.quiet.grow", joined(whereabouts(session), session.queued && `${session.queued} queued`)),
    ),
    session.child_of && h(session.depth ? "span.unseen" : "span.quiet.clip", `Works for ${parentOf(session)}`),
    session.excerpt && h("span.quiet.excerpt", session.excerpt),
  );
}
