// Open approvals, questions and plans.

import { address } from "./address.js";
import { approvalRoute, get, post } from "./api.js";
import { composerOf } from "./composer.js";
import { badge, button, form, toast, viewHeading } from "./controls.js";
import { h, whenNew } from "./dom.js";
import { joined, since, titleOf, whereabouts } from "./format.js";
import { guarded } from "./press-guard.js";
import { prose } from "./prose.js";
import { kept, sessionOf, state } from "./state.js";

/** By each open request's token: its `session`, and the words `typed` for it. */
const words = kept.get("answers") ?? {};
/** By token, the whole text of the requests for which it was asked. */
const wholeTexts = new Map();

const typedFor = (ask) => words[ask.approval]?.typed ?? "";

function keepWords(ask, typed) {
  words[ask.approval] = { session: ask.session, typed };
  kept.set("answers", words);
}

/** Words for a request that has closed without them are not lost. */
export function forgetClosedApprovals() {
  const isClosed = (token) => !state.approvals.some((ask) => ask.approval === token);
  for (const token of [...wholeTexts.keys()].filter(isClosed)) wholeTexts.delete(token);
  for (const token of Object.keys(words).filter(isClosed)) {
    const { session, typed } = words[token];
    delete words[token];
    kept.set("answers", words);
    if (!typed.trim()) continue;
    composerOf(session).giveBack(typed);
    toast("A request closed before your words were sent. They are in its session’s message box.");
  }
}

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
    h("div.narrow", viewHeading("Approvals"), cards.length ? cards : none),
  );
}

/** Those of one session or of all. Oldest first, so that a new one moves no other. */
export function approvalCards(session) {
  const asks = state.approvals.filter((ask) => !session || ask.session === session);
  return asks.sort((a, b) => a.asked_at - b.asked_at).map((ask) => card(ask, { inTranscript: Boolean(session) }));
}

function card(ask, { inTranscript }) {
  const [whole, session, { question }] = [wholeTexts.get(ask.approval), sessionOf(ask.session), ask];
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
    whole ? h("pre", whole) : [ask.detail && prose(ask.markup), wayToWholeText(ask)],
    question ? options(ask) : choices(ask),
    ask.kind !== "approval" && ownWords(ask),
  );
}

/** The transcript follows its end, which would show a long plan's buttons before its words. */
function showFromStart(element) {
  const scroller = element.closest(".scroller");
  const { top, bottom } = element.getBoundingClientRect();
  const edge = scroller.getBoundingClientRect().top;
  if (top < edge && bottom > edge) scroller.scrollTop += top - edge - 8;
}

/** Outside code, Markdown takes some stars and backslashes for markup. */
function wayToWholeText(ask) {
  const show = async () => wholeTexts.set(ask.approval, (await get(approvalRoute(ask))).text);
  if (ask.shortened) return h("div.line", h("b", "This is only a part of the request."), button("Show all", show));
  return ask.kind === "plan" && h("div.line", button("Show as typed", show));
}

function choices(ask) {
  const choose = (choice) => {
    if (choice === "deny" || !typedFor(ask).trim()) return answerWith(ask, [], choice);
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
async function answerWith(ask, chosen, choice) {
  const typed = typedFor(ask);
  if (!typed.trim()) return post(approvalRoute(ask), { choice });
  keepWords(ask, ""); // The stream may tell of the closed request before the answer comes.
  try {
    await post(approvalRoute(ask), { text: [...chosen.map((option) => nameOf(ask, option)), typed].join(", ") });
  } catch (error) {
    keepWords(ask, typed);
    forgetClosedApprovals();
    throw error;
  }
}

const picked = (ask) => ask.choices.filter((option) => isPicked(ask, option));

function options(ask) {
  const [{ several, more_options: more }, listed] = [ask.question, ask.choices.filter(isOption)];
  const press = (option) =>
    several ? post(approvalRoute(ask), { choice: option.choice }) : answerWith(ask, [option], option.choice);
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
      several && button("Done", () => answerWith(ask, picked(ask), "done"), { kind: "primary", ...guarded }),
      button("Skip", () => post(approvalRoute(ask), { choice: "deny" }), guarded),
    ),
  ];
}

function ownWords(ask) {
  const hint = ask.question ? "Or answer in your own words" : "Or say what should change";
  const oninput = ({ target }) => keepWords(ask, target.value);
  return form(
    "form.line",
    () => answerWith(ask, ask.question ? picked(ask) : []),
    h("input.grow", { placeholder: hint, "aria-label": hint, required: true, value: typedFor(ask), oninput }),
    h("button", { type: "submit", ...guarded }, "Answer"),
  );
}
