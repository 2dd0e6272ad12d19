// Messages that have yet to be delivered.

import { call, get, path } from "./api.js";
import { $, badge, button, fill, h } from "./dom.js";
import { since } from "./format.js";

export async function refreshOutbox() {
  fill($("outbox"), await get("/outbox"), row);
}

function row(message) {
  const retry = () => call("POST", "/outbox/retry", { id: message.id }).then(refreshOutbox);
  const drop = () =>
    confirm("Drop this message? It will never be delivered.") &&
    call("DELETE", path`/outbox/${message.id}`).then(refreshOutbox);
  return h(
    "li",
    h("div.line", badge(message.state), h("span.quiet.clip.grow", `${message.channel}:${message.chat}`), since(message.created_at, " ago")),
    h("div.clip", { title: message.text }, message.text || "(files)"),
    message.error ? h("div.quiet.bad", message.error) : null,
    h("div.line", button("Retry", retry), button("Drop", drop)),
  );
}
