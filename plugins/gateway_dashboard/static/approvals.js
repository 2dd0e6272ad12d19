// Open approvals, questions and plans.

import { address } from "./address.js";
import { get, path, post } from "./api.js";
import { badge, button, form } from "./controls.js";
import { h, whenNew } from "./dom.js";
import { joined, since, titleOf, whereabouts } from "./format.js";
import { guarded } from "./press-guard.js";
import { prose } from "./prose.js";
import { sessionOf, state } from "./state.js";

/** For each open request, by its token: the words typed for it, and all of it if it was asked for. */
const notes = new Map();

const routeOf = (ask) => path`/sessions/${ask.session}/approvals/${ask.approval}`;

export function approvalsPage() {
  const cards = approvalCards();
  const none = h(
    "div.empty",
    h("p", "Nothing waits for you."),
    h("a", { href: address.newSession }, "Start a session"),
  );
  return h(
    "div.scroller.page",
    { tabindex: -1 },
    h("div.narrow", h("h2", { tabindex: -1, "data-landing": true }, "Approvals"), cards.length ? cards : none),
  );
}

/** Those of one session or of all. Oldest first, so that a new one moves no other. */
export function approvalCards(session) {
  for (const token of notes.keys()) if (!state.approvals.some((ask) => ask.approval === token)) notes.delete(token);
  const asks = state.approvals.filter((ask) => !session || ask.session === session);
  return asks.sort((a, b) => a.asked_at - b.asked_at).map((ask) => card(ask, { inTranscript: Boolean(session) }));
}

function card(ask, { inTranscript }) {
  if (!notes.has(ask.approval)) notes.set(ask.approval, { typed: "", whole: null });
  const [note, session, { question }] = [notes.get(ask.approval), sessionOf(ask.session), ask];
  const kind = question?.count > 1 ? `question ${question.number} of ${question.count}` : ask.kind;
  const whose = session ? whereabouts(session, ask.requester ?? session.person) : ask.project;
  return h(
    "article.card.approval",
    { key: ask.approval, "aria-label": ask.title, ...(inTranscript && whenNew(showFromStart)) },
    h("div.line", badge("asking", kind), h("h3.grow", ask.title)),
    h(
      "p.quiet",
      !inTranscript && [h("a", { href: address.transcript(ask.session) }, titleOf(session)), " · "],
      joined(whose, ask.agent && `for the sub-agent “${ask.agent}”`),
      " · ",
      since(ask.asked_at, " ago"),
    ),
    note.whole ? h("pre", note.whole) : ask.detail && prose(ask.markup),
    ask.shortened && !note.whole && shortened(ask, note),
    question ? options(ask, note) : choices(ask, note),
    ask.kind !== "approval" && ownWords(ask, note),
  );
}

/** The transcript follows its end, which would show a long plan's buttons before its words. */
function showFromStart(element) {
  const scroller = element.closest(".scroller");
  const { top, bottom } = element.getBoundingClientRect();
  const edge = scroller.getBoundingClientRect().top;
  if (top < edge && bottom > edge) scroller.scrollTop += top - edge - 8;
}

function shortened(ask, note) {
  const show = async () => {
    note.whole = (await get(routeOf(ask))).text;
  };
  return h("div.line", h("b", "This is only a part of the request."), button("Show all", show));
}

function choices(ask, note) {
  const choose = (choice) => {
    if (!note.typed.trim()) return post(routeOf(ask), { choice });
    if (choice === "deny") return post(routeOf(ask), { text: note.typed });
    throw new Error("You have typed a change to the plan. Send it, or clear it to approve.");
  };
  return [
    ask.scope && h("p.quiet", `“Allow for session” covers ${ask.scope}`),
    ask.always && h("p.quiet", `“Always allow” covers ${ask.always}`),
    h(
      "div.line.choices",
      ask.choices.map(({ label, choice }) =>
        button(label, () => choose(choice), { key: choice, kind: choice === "allow" && "primary", ...guarded }),
      ),
    ),
  ];
}

const isOption = ({ choice }) => /^\d+$/.test(choice);
const isPicked = (ask, { choice }) => ask.question.picked.includes(choice);
const nameOf = (ask, option) => (isPicked(ask, option) ? option.label.replace("✓ ", "") : option.label);

/** The chosen options and the typed words go together, so that neither is lost. */
function answerWith(ask, note, chosen, choice) {
  if (!note.typed.trim()) return post(routeOf(ask), { choice });
  return post(routeOf(ask), { text: [...chosen.map((option) => nameOf(ask, option)), note.typed].join(", ") });
}

const picked = (ask) => ask.choices.filter((option) => isPicked(ask, option));

function options(ask, note) {
  const [{ several, more_options: more }, listed] = [ask.question, ask.choices.filter(isOption)];
  const press = (option) =>
    several ? post(routeOf(ask), { choice: option.choice }) : answerWith(ask, note, [option], option.choice);
  const row = (option) =>
    button([h("b", nameOf(ask, option)), " ", h("span.quiet", option.description)], () => press(option), {
      key: option.choice,
      kind: "option",
      "aria-pressed": several ? isPicked(ask, option) : null,
      ...guarded,
    });
  return [
    listed.length > 0 && h("p.quiet", several ? "Choose one or several, then press Done." : "Choose one."),
    listed.map(row),
    more.length > 0 && h("p.quiet", `More choices, to be typed: ${more.join(", ")}`),
    h(
      "div.line.choices",
      several && button("Done", () => answerWith(ask, note, picked(ask), "done"), { kind: "primary", ...guarded }),
      button("Skip", () => post(routeOf(ask), { choice: "deny" }), guarded),
    ),
  ];
}

function ownWords(ask, note) {
  const hint = ask.question ? "Or answer in your own words" : "Or say what should change";
  const oninput = ({ target }) => {
    note.typed = target.value;
  };
  return form(
    "form.line",
    () => answerWith(ask, note, ask.question ? picked(ask) : []),
    h("input.grow", { placeholder: hint, "aria-label": hint, required: true, value: note.typed, oninput }),
    h("button", { type: "submit", ...guarded }, "Answer"),
  );
}
