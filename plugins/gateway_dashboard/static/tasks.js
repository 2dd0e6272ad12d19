// Background tasks, each with its grace running down. Those of a child are below that child.

import { address } from "./address.js";
import { path, post } from "./api.js";
import { badge, button, meter } from "./controls.js";
import { h } from "./dom.js";
import { countdown, joined, now, since, stateOf, titleOf } from "./format.js";
import { guarded } from "./press-guard.js";
import { sessionOf } from "./state.js";
import { atDepth } from "./tree.js";

const NEARLY_OVER = 60;

export const stopTask = (session, task) => post(path`/sessions/${session.id}/tasks/${task.id}/stop`);

export function allTaskRows(sessions) {
  const tasks = new Set(sessions.flatMap((session) => session.background.map((task) => task.id)));
  return sessions.filter(({ id }) => !tasks.has(id)).flatMap((session) => taskRows(session, { withSession: true }));
}

export function taskRows(session, { withSession = false, depth = 0 } = {}) {
  return session.background.flatMap((task) => {
    const child = task.child && sessionOf(task.id);
    return [row(session, task, child, withSession, depth), ...(child ? taskRows(child, { depth: depth + 1 }) : [])];
  });
}

function row(session, task, child, withSession, depth) {
  const isPaused = (task.paused || ["asking", "unreachable"].includes(session.state)) && !task.expired;
  const left = task.expired ? 0 : Math.max(0, task.grace_ends_at - now());
  const grace = left ? `${countdown(left)} of grace left` : "grace is over";
  return h(
    "li",
    { key: `${session.id}/${task.id}`, ...atDepth(depth) },
    h(
      "div.line",
      h(
        "div.grow",
        h("b", task.child ? h("a", { href: address.transcript(task.id) }, task.description) : task.description),
        withSession && h("div.quiet.clip", h("a", { href: address.transcript(session.id) }, titleOf(session))),
      ),
      child && badge(stateOf(child)),
      task.kind !== "wakeup" && button("Stop", () => stopTask(session, task), guarded),
    ),
    !isPaused && meter(left / (task.grace_ends_at - task.started_at), { "data-low": left < NEARLY_OVER }),
    h(
      "div.line.quiet",
      h("span.clip.grow", since(task.started_at), ` · ${joined(task.kind, task.note)}`),
      h("span.number.grace", isPaused ? "grace paused" : grace),
    ),
  );
}
