// The unlocked page: its frame, the view that the address names, and keeping that up to date.

import { address, current } from "./address.js";
import { approvalsPage, forgetClosedApprovals } from "./approvals.js";
import { Connection } from "./connection.js";
import { badge, button, toast } from "./controls.js";
import { h, render } from "./dom.js";
import { titleOf } from "./format.js";
import { lock } from "./key.js";
import { NewSession } from "./new-session.js";
import { SessionPage } from "./session.js";
import { refreshSessionList, sessionList } from "./session-list.js";
import { drawWith, redraw, sleep, state } from "./state.js";
import { channelBadges, refreshSystem, systemPage, troubles } from "./system.js";

const POLL_INTERVAL = 3000;

export class Board {
  #element;
  #connection = new Connection((name) => this.#heard(name));
  #place;
  /** The view that has a state of its own, if this is one. */
  #page = null;
  #movesFocus = false;

  constructor(element) {
    this.#element = element;
  }

  async run() {
    drawWith(() => this.#draw());
    addEventListener("hashchange", () => {
      this.#movesFocus = true;
      this.#arrive();
    });
    this.#arrive();
    setInterval(redraw, 1000);
    for (;;) {
      await sleep(POLL_INTERVAL);
      await this.#refresh();
    }
  }

  #arrive() {
    this.#place = current();
    const { view, session } = this.#place;
    if (!session) this.#page = view === "newSession" ? new NewSession() : null;
    else if (session !== this.#page?.id) this.#page = new SessionPage(session);
    else this.#page.arrive();
    this.#connection.follow(session);
    this.#refresh();
    redraw();
  }

  #heard(name) {
    if (name === "live") this.#refresh();
    if (name === "approvals") forgetClosedApprovals();
    if (name === "session") this.#page.update();
    // A phone has no room for both, and what waits comes first.
    const hidesApprovals = !location.hash && this.#element.clientWidth < 800;
    if (name === "approvals" && hidesApprovals)
      location.replace(state.approvals.length ? address.approvals : address.home);
  }

  /** Fetch what no event updates. */
  async #refresh() {
    if (!state.live) return;
    await Promise.all([this.#place.view === "system" ? refreshSystem() : refreshSessionList(), this.#page?.refresh()]);
  }

  #draw() {
    const { view, session } = this.#place;
    const waiting = state.approvals.length;
    document.title = `${waiting ? `(${waiting}) ` : ""}${state.session ? `${titleOf(state.session)} · ` : ""}Gateway`;
    Object.assign(this.#element.dataset, { view, live: state.live });
    render(this.#element, [
      topBar(view),
      banner(view),
      state.status && h("div.panes", sessionList(session), h("main", { tabindex: -1 }, this.#main())),
      h("div.toasts", { role: "alert" }, state.toast && h("p", { id: "toast", onclick: () => toast("") }, state.toast)),
    ]);
    if (this.#movesFocus) this.#focusLanding();
  }

  #main() {
    if (this.#page) return this.#page.view(this.#place);
    return this.#place.view === "system" ? systemPage() : approvalsPage();
  }

  /** After a link has been followed, the keyboard goes on in the new view, once that is there. */
  #focusLanding() {
    const landing = this.#element.querySelector(`${this.#place.view === "home" ? "nav" : "main"} [data-landing]`);
    if (!landing) return;
    this.#movesFocus = false;
    if (!document.activeElement.matches("main :is(select, input, textarea, .tabs a)"))
      landing.focus({ preventScroll: true });
  }
}

function topBar(view) {
  const waiting = state.approvals.length;
  const undelivered = state.status?.outbox.failed;
  const link = (name, label, isCurrent = view === name) =>
    h("a", { href: address[name], "aria-current": isCurrent && "page" }, label);
  return h(
    "header",
    h("img.wide-only", { src: "icon.svg", alt: "", width: 26, height: 26 }),
    h("h1.wide-only", "Gateway"),
    h(
      "nav.tabs.grow",
      { "aria-label": "Main" },
      link("home", "Sessions", !["approvals", "system"].includes(view)),
      link("approvals", ["Approvals", waiting > 0 && [" ", h("span.tally", waiting)]]),
      link("system", [
        "System",
        undelivered > 0 && [" ", h("span.tally", { title: "Failed deliveries" }, undelivered)],
      ]),
    ),
    h("div.wide-only", channelBadges()),
    h(
      "span",
      { id: "link", role: "status" },
      state.live ? badge("live", "Live") : badge("reconnecting", "Reconnecting"),
    ),
    button("Lock", lock),
  );
}

function banner(view) {
  if (state.problem)
    return h("p.banner", { role: "alert" }, `${state.problem} What you see may be out of date. Reconnecting…`);
  const [first, ...more] = state.status && view !== "system" ? troubles(state.status) : [];
  return (
    first &&
    h("a.banner.clip", { href: address.system }, more.length > 0 && `${more.length + 1} problems. `, first.join(": "))
  );
}
