// Letters that have yet to be delivered.

import { call, get, path } from "./api.js";
import { $, badge, button, fill, h } from "./dom.js";
import { since } from "./format.js";

export async function refreshOutbox() {
  fill($("outbox"), await get("/outbox"), row);
}

function row(letter) {
  const retry = () => call("POST", "/outbox/retry", { id: letter.id }).then(refreshOutbox);
  const drop = () =>
    confirm("Drop this message? It will never be delivered.") &&
    call("DELETE", path`/outbox/${letter.id}`).then(refreshOutbox);
  return h(
    "li",
    h("div.line", badge(letter.state), h("span.quiet.clip.grow", `${letter.channel}:${letter.chat}`), since(letter.created_at, " ago")),
    h("div.clip", { title: letter.text }, letter.text || "(files)"),
    letter.error ? h("div.quiet.bad", letter.error) : null,
    h("div.line", button("Retry", retry), button("Drop", drop)),
  );
}
