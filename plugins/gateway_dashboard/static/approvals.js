// Open approvals, questions and plans.

import { call, path } from "./api.js";
import { $, attempt, badge, button, fill, h } from "./dom.js";
import { since, titleOf } from "./format.js";
import { prose } from "./prose.js";

export function showApprovals(approvals, sessions) {
  // Oldest first, so that a new one never slides under a finger.
  const asks = [...approvals].sort((a, b) => a.asked_at - b.asked_at);
  const from = (ask) => titleOf(sessions.find((session) => session.id === ask.session));
  fill($("approvals"), asks.map((ask) => ({ ...ask, from: from(ask) })), card);
  document.title = asks.length ? `(${asks.length}) Gateway` : "Gateway";
}

function card(ask) {
  const answer = (body) => call("POST", path`/sessions/${ask.session}/approvals/${ask.approval}`, body);
  const choices = ask.choices.map(({ label, choice }) =>
    button(label, () => answer({ choice }), choice === "allow" ? "button.primary" : "button"),
  );
  return h(
    "article.card.approval",
    h("div.line", badge("asking", ask.kind), h("h3", ask.title), h("span.quiet.clip.grow", ask.from), since(ask.asked_at, " ago")),
    h("p.quiet", ask.agent ? `In ${ask.project}, for the sub-agent “${ask.agent}”` : `In ${ask.project}`),
    ask.detail ? prose(ask.detail) : null,
    ask.shortened ? wholeRequest(ask) : null,
    h(
      "div.line",
      choices,
      ask.scope ? h("span.quiet.grow.wide", `“Allow for session” covers ${ask.scope}`) : null,
      ask.always ? h("span.quiet.grow.wide", `“Always allow” covers ${ask.always}`) : null,
      ask.kind !== "approval" && freeTextAnswer(ask, answer),
    ),
  );
}

function wholeRequest(ask) {
  const holder = h("div");
  const show = async () => {
    const { text } = await call("GET", path`/sessions/${ask.session}/approvals/${ask.approval}`);
    holder.replaceChildren(h("pre", text));
  };
  holder.append(button("Show all", show));
  return holder;
}

function freeTextAnswer(ask, answer) {
  const hint = ask.kind === "plan" ? "Or say what should change" : "Or answer in your own words";
  const input = h("input.grow", { placeholder: hint, "aria-label": hint, required: "" });
  const send = h("button", "Send");
  const onsubmit = (event) => {
    event.preventDefault();
    attempt(send, () => answer({ text: input.value }));
  };
  return h("form.line", { onsubmit }, input, send);
}
