// The gateway itself: its trouble, figures, machines, tasks, outbox, services, usage and processes.

import { badge, viewHeading } from "./controls.js";
import { h } from "./dom.js";
import { joined, now, since, span, titleOf } from "./format.js";
import { outboxRows, refreshOutbox } from "./outbox.js";
import { processRows, refreshProcesses, totalMemory } from "./processes.js";
import { refreshServices, serviceRows } from "./services.js";
import { state } from "./state.js";
import { allTaskRows } from "./tasks.js";
import { costOfLastDay, refreshUsage, usageCard } from "./usage.js";

const WAITS_FOR = { working: "its turn", asking: "an answer", waiting: "background work", unreachable: "its machine" };

export const refreshSystem = () =>
  Promise.all([refreshProcesses(), refreshOutbox(), refreshServices(), refreshUsage()]);

/** Pairs of a part and what is wrong with it. */
export function troubles(status) {
  return [
    ["Config", status.config_error],
    ["Store", status.store_error],
    ["Host", status.host_error],
    ["HTTP", status.http_error],
    ...status.channels.map(({ name, problem }) => [`Channel ${name}`, problem]),
    ...Object.entries(status.plugin_errors).map(([name, error]) => [`Plugin ${name}`, error]),
    ...Object.keys(status.expired_logins).map((name) => [
      `Agent ${name}`,
      `signed out; send /login ${name} to the bot`,
    ]),
  ].filter(([, text]) => text);
}

/** Only the gateway knows how its channels are. */
export function channelBadges() {
  const shown = ({ name, healthy }) => {
    if (!state.live) return badge("unknown", `${name} unknown`);
    return healthy ? badge("healthy", name) : badge("down", `${name} is down`);
  };
  return h(
    "ul.channels",
    { "aria-label": "Channels" },
    state.status?.channels.map((channel) => h("li", shown(channel))),
  );
}

export function systemPage() {
  const { status } = state;
  const tasks = allTaskRows(status.sessions);
  const services = serviceRows();
  return h(
    "div.scroller.page",
    { tabindex: 0 },
    h(
      "div.system",
      h(
        "div.line.wrapping",
        viewHeading("System"),
        h("span.quiet.grow", `${status.version} · up ${span(now() - status.started_at)}`),
        h("div.narrow-only", channelBadges()),
      ),
      troubles(status).map(([part, text]) => h("p.alert", h("b", `${part}: `), text)),
      figures(status, tasks.length),
      h(
        "div.columns",
        h(
          "div.column",
          card("tasks", "Background tasks", tasks, "None running."),
          card("outbox", "Outbox", outboxRows(), "Everything has been delivered."),
          services && card("services", "Services", services, "No services."),
          usageCard(),
        ),
        h(
          "div.column",
          status.machines.length > 0 && card("machines", "Machines", status.machines.map(machineRow)),
          card("restarts", "Pending restarts", restartRows(status), "Every agent has the current settings."),
          card("processes", "Processes", processRows()),
        ),
      ),
    ),
  );
}

function card(id, title, rows, ifNone) {
  return h(
    "section.card",
    { key: id, id, tabindex: -1 },
    h("h3.titled", title),
    rows.length ? h("ul.rows", rows) : h("p.none", ifNone),
  );
}

function figures(status, tasks) {
  const named = {
    "Live sessions": status.sessions.filter((session) => session.state !== "stopped").length,
    Queued: status.sessions.reduce((sum, session) => sum + session.queued, status.inbox),
    Background: tasks,
    Undelivered: status.outbox.pending + status.outbox.failed,
    Memory: totalMemory(),
    "Cost, 24 h": costOfLastDay(),
  };
  const figure = ([name, value]) => h("div", h("dt.quiet.clip", name), h("dd.number", value ?? "–"));
  return h("dl.card.figures", Object.entries(named).map(figure));
}

function restartRows(status) {
  const host = status.host_replacement_pending ? [["The host", "It is replaced once that interrupts nothing."]] : [];
  const why = (session) =>
    session.state in WAITS_FOR ? `New settings wait for ${WAITS_FOR[session.state]}.` : "Restarting now.";
  const agents = status.sessions
    .filter((session) => session.restart_pending)
    .map((session) => [titleOf(session), why(session)]);
  return [...host, ...agents].map(([title, text]) => h("li", h("b.clip", title), h("span.quiet", text)));
}

function machineRow(machine) {
  return h(
    "li",
    { key: machine.name },
    h("div.line", h("b.clip.grow", machine.name), badge(machine.status), since(machine.since)),
    h(
      "div.line.quiet",
      h("span.grow", joined(machine.link, machine.platform, machine.version, ...machine.labels)),
      h("span.number", `${machine.live} of ${machine.max_live} live`),
    ),
    machine.problem && h("div.quiet", machine.problem),
  );
}
