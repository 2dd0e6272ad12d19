// Messages that have yet to be delivered.

import { call, path, post, Resource } from "./api.js";
import { badge, button, toast } from "./controls.js";
import { h } from "./dom.js";
import { now, since, span } from "./format.js";
import { sleep, state } from "./state.js";

const LOOKS = 10;
const BETWEEN_LOOKS = 500;

const outbox = new Resource();

export const refreshOutbox = () => outbox.load("/outbox");

export const outboxRows = () => (outbox.data ?? []).map(row);

function row(message) {
  const text = message.text || "(files)";
  return h(
    "li",
    { key: message.id },
    h(
      "div.line",
      badge(message.state),
      h("span.quiet.grow", `${message.channel}:${message.chat}`),
      since(message.created_at, " ago"),
    ),
    h("details.letter", h("summary.line", h("span.clip", text)), h("p.verbatim", text)),
    h("div.quiet.bad", obstacle(message)),
    h(
      "div.line",
      button("Retry", () => retry(message)),
      button("Drop", () => drop(message)),
    ),
  );
}

const isRunning = (channel) => state.status.channels.some(({ name }) => name === channel);

function obstacle({ channel, error, not_before: notBefore }) {
  if (notBefore > now()) return `The platform has asked for a pause, of which ${span(notBefore - now())} is left.`;
  return channel === "api" || isRunning(channel) ? error : `The channel ${channel} is not running.`;
}

/** The gateway only queues the attempt, so its outcome is read from the outbox. */
async function retry({ id, channel }) {
  await post("/outbox/retry", { id });
  let message;
  for (let look = 0; look < LOOKS; look++) {
    await sleep(BETWEEN_LOOKS);
    await refreshOutbox();
    if (outbox.error) throw outbox.error;
    message = outbox.data.find((each) => each.id === id);
    if (!message) return toast("It has left the outbox.");
    const hasFailed = message.attempts || message.state === "failed" || message.not_before > now();
    if (hasFailed || !isRunning(channel)) break;
  }
  toast(`Still not delivered. ${obstacle(message) ?? "It waits for its turn."}`);
}

async function drop({ id, may_have_arrived: mayHaveArrived }) {
  const outcome = mayHaveArrived
    ? "Some or all of it may have arrived, and no more will."
    : "It will never be delivered.";
  if (!confirm(`Drop this message? ${outcome}`)) return;
  await call("DELETE", path`/outbox/${id}`).finally(refreshOutbox);
}
