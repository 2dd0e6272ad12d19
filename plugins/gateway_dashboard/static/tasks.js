// Background tasks, each with its grace running down.

import { address } from "./address.js";
import { path, post } from "./api.js";
import { button, meter } from "./controls.js";
import { h } from "./dom.js";
import { countdown, joined, now, since, titleOf } from "./format.js";
import { guarded } from "./press-guard.js";

const NEARLY_OVER = 60;

export const stopTask = (session, task) => post(path`/sessions/${session.id}/tasks/${task.id}/stop`);

export function taskRows(session, { withSession = false } = {}) {
  return session.background.map((task) => {
    const isPaused = ["asking", "unreachable"].includes(session.state) && !task.expired;
    const left = task.expired ? 0 : Math.max(0, task.grace_ends_at - now());
    const grace = left ? `${countdown(left)} of grace left` : "grace is over";
    return h(
      "li",
      { key: `${session.id}/${task.id}` },
      h(
        "div.line",
        h(
          "div.grow",
          h("b", task.description),
          withSession && h("div.quiet.clip", h("a", { href: address.transcript(session.id) }, titleOf(session))),
        ),
        task.kind !== "wakeup" && button("Stop", () => stopTask(session, task), guarded),
      ),
      !isPaused && meter(left / (task.grace_ends_at - task.started_at), { "data-low": left < NEARLY_OVER }),
      h(
        "div.line.quiet",
        h("span.clip.grow", since(task.started_at), ` · ${joined(task.kind, task.note)}`),
        h("span.number.grace", isPaused ? "grace paused" : grace),
      ),
    );
  });
}
