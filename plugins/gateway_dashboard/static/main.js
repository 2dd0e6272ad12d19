// Unlocking the page, and keeping it in step with the gateway for as long as it is in view.

import { call, key, listen, path } from "./api.js";
import { showApprovals } from "./approvals.js";
import { $, attempt } from "./dom.js";
import { setClock, tick } from "./format.js";
import { showHealth } from "./health.js";
import { refreshOutbox } from "./outbox.js";
import { refreshProcesses } from "./processes.js";
import { refreshServices } from "./services.js";
import { ranked, showSessions, Transcript } from "./sessions.js";
import { refreshUsage } from "./usage.js";

const POLL_INTERVAL = 3000;
const MAX_PAUSE = 5000;

let sessions = [];
let approvals = [];
let chosen = null;
let transcript = null;
let stream = null;
let live = false;
let failures = 0;

const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

const handlers = {
  status(status) {
    setClock(status.now);
    sessions = status.sessions;
    showHealth(status);
    if (!sessions.some(({ id }) => id === chosen)) choose(ranked(sessions)[0]?.id ?? null);
    showSessions(sessions, chosen, choose);
    showApprovals(approvals, sessions);
    if (!live) showConnection(true);
  },
  approvals: (open) => showApprovals((approvals = open), sessions),
  session: (session) => transcript.show(session),
};

function choose(id) {
  if (id === chosen) return;
  chosen = id;
  transcript?.close();
  transcript = new Transcript(id);
  showSessions(sessions, chosen, choose);
  follow();
}

function showConnection(isLive) {
  live = isLive;
  $("link").dataset.state = live ? "live" : "reconnecting";
  $("link").textContent = live ? "Live" : "Reconnecting";
  $("board").toggleAttribute("data-stale", !live);
  if (live) {
    failures = 0;
    refresh();
  }
}

/** Take over from any earlier stream, and reconnect until a later one takes over. */
async function follow() {
  stream?.abort();
  stream = null;
  while (!document.hidden) {
    const own = (stream = new AbortController());
    try {
      await listen(chosen ? path`/events?session=${chosen}` : "/events", own, (name, data) => handlers[name]?.(data));
    } catch (error) {
      if (error.isAuthError) return lock();
      if (error.name !== "AbortError") console.warn(error);
    }
    if (stream !== own) return;
    showConnection(false);
    await sleep(Math.min(250 * 2 ** failures++, MAX_PAUSE));
    if (stream !== own) return;
  }
}

/** Fetch the panels that no event updates. A failure leaves a panel as it was until the next poll. */
async function refresh() {
  const panels = [refreshProcesses(sessions), refreshOutbox(), refreshServices(), refreshUsage(), transcript?.catchUp()];
  for (const { reason } of await Promise.allSettled(panels)) if (reason) console.warn(reason);
}

async function showDashboard() {
  $("unlock").hidden = true;
  $("board").hidden = false;
  document.addEventListener("visibilitychange", follow);
  setInterval(() => document.hidden || tick(), 1000);
  follow();
  for (;;) {
    await sleep(POLL_INTERVAL);
    if (live && !document.hidden) await refresh();
  }
}

/** Forget the key. Reloading the page leaves none of the data in it. */
function lock() {
  key.forget();
  location.reload();
}

$("lock").onclick = lock;
for (const select of [$("measure"), $("period")]) select.onchange = () => attempt({}, refreshUsage);

$("unlock").onsubmit = async (event) => {
  event.preventDefault();
  const offered = $("key").value.trim();
  try {
    await call("GET", "/status", undefined, offered);
  } catch (error) {
    $("refusal").textContent = error.status === 401 ? "That is not the admin key." : error.message;
    return;
  }
  key.keep(offered, $("remember").checked);
  $("key").value = "";
  if ($("board").hidden) showDashboard();
};

if (key.get()) {
  showDashboard();
} else {
  $("unlock").hidden = false;
  $("key").focus();
}
