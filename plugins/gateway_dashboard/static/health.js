// Channels, trouble, headline figures, background tasks and pending restarts.

import { call, path } from "./api.js";
import { $, badge, button, fill, h } from "./dom.js";
import { countdown, now, since, ticking, titleOf } from "./format.js";

const NEARLY_OVER = 60;
const WAITS_FOR = { working: "its turn", asking: "an answer", waiting: "background work", unreachable: "its machine" };

export function showHealth(status) {
  fill($("about"), [[status.version, status.started_at]], ([version, startedAt]) =>
    h("span", `${version} · up `, since(startedAt)),
  );
  fill($("channels"), status.channels, ({ name, healthy }) =>
    h("li", healthy ? badge("healthy", name) : badge("down", `${name} is down`)),
  );
  fill($("alerts"), troubles(status), ([part, text]) => h("p.alert", h("b", `${part}: `), text));

  const tasks = status.sessions.flatMap((session) =>
    session.background.map((task) => ({
      ...task,
      session: session.id,
      from: titleOf(session),
      paused: ["asking", "unreachable"].includes(session.state) && !task.expired,
    })),
  );
  fill($("tasks"), tasks, taskRow);
  $("machines-card").hidden = !status.machines.length;
  fill($("machines"), status.machines, machineRow);
  fill($("restarts"), restarts(status), ([title, why]) => h("li", h("b.clip", title), h("span.quiet", why)));
  setFigures({
    "Live sessions": status.sessions.filter((session) => session.state !== "stopped").length,
    Queued: status.sessions.reduce((sum, session) => sum + session.queued, status.inbox),
    Background: tasks.length,
    Undelivered: status.outbox.pending + status.outbox.failed,
  });
}

const figures = { "Live sessions": "–", Queued: "–", Background: "–", Undelivered: "–", Memory: "–", "Cost, 24 h": "–" };

export function setFigures(changed) {
  fill($("figures"), Object.entries(Object.assign(figures, changed)), ([name, value]) =>
    h("div", h("dt.quiet.clip", name), h("dd.number", String(value))),
  );
}

function troubles(status) {
  return [
    ["Config", status.config_error],
    ["Store", status.store_error],
    ["Host", status.host_error],
    ["HTTP", status.http_error],
    ...status.channels.map(({ name, problem }) => [`Channel ${name}`, problem]),
    ...Object.entries(status.plugin_errors).map(([name, error]) => [`Plugin ${name}`, error]),
    ...Object.keys(status.expired_logins).map((name) => [`Agent ${name}`, `signed out; send /login ${name} to the bot`]),
  ].filter(([, text]) => text);
}

function restarts(status) {
  const host = status.host_replacement_pending ? [["The host", "It is replaced once that interrupts nothing."]] : [];
  const agents = status.sessions
    .filter((session) => session.restart_pending)
    .map((session) => [titleOf(session), session.state in WAITS_FOR ? `New settings wait for ${WAITS_FOR[session.state]}.` : "Restarting now."]);
  return [...host, ...agents];
}

function machineRow(machine) {
  const facts = [machine.link, machine.platform, machine.version, ...machine.labels];
  return h(
    "li",
    h("div.line", h("b.clip.grow", machine.name), badge(machine.status), since(machine.since)),
    h(
      "div.line.quiet",
      h("span.clip.grow", facts.filter(Boolean).join(" · ")),
      h("span.number", `${machine.live} of ${machine.max_live} live`),
    ),
    machine.problem && h("div.quiet", machine.problem),
  );
}

function taskRow(task) {
  const left = () => (task.expired ? 0 : Math.max(0, task.grace_ends_at - now()));
  const stop = () => call("POST", path`/sessions/${task.session}/tasks/${task.id}/stop`);
  return h(
    "li",
    h(
      "div.line",
      h("div.grow", h("b", task.description), h("div.quiet.clip", task.note || task.from)),
      task.kind !== "wakeup" && button("Stop", stop),
    ),
    !task.paused && ticking(h("div.meter", h("span")), (meter) => {
      meter.firstChild.style.width = `${(100 * left()) / (task.grace_ends_at - task.started_at)}%`;
      meter.toggleAttribute("data-low", left() < NEARLY_OVER);
    }),
    h(
      "div.line.quiet",
      h("span.grow", `${task.kind} · `, since(task.started_at)),
      ticking(h("span.number.grace"), (grace) => {
        if (task.paused) grace.textContent = "grace paused";
        else grace.textContent = left() ? `${countdown(left())} of grace left` : "grace is over";
      }),
    ),
  );
}
