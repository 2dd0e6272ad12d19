// The stream of events, kept open for as long as the page is in view.

import { open, query } from "./api.js";
import { setClock } from "./format.js";
import { forget, key } from "./key.js";
import { redraw, sleep, state } from "./state.js";

/** The gateway gives a sign of life every 4 s at the least. */
const SILENCE_TIMEOUT = 8000;
const MAX_PAUSE = 5000;

export class Connection {
  #onEvent;
  #session = null;
  #stream = null;

  constructor(onEvent) {
    this.#onEvent = onEvent;
    for (const news of ["online", "offline"]) addEventListener(news, () => this.#reconnect());
    document.addEventListener("visibilitychange", () => this.#reconnect());
  }

  follow(session) {
    if (this.#stream && session === this.#session) return;
    this.#session = session;
    state.session = undefined;
    this.#run();
  }

  /** What the page shows may be old by now, so it is not live until the next event. */
  #reconnect() {
    setLive(false, null);
    this.#run();
  }

  /** Take over from any earlier stream, and reconnect until a later one takes over. */
  async #run() {
    this.#stream?.abort();
    this.#stream = null;
    for (let failures = 0; !document.hidden; failures++) {
      const [own, secret] = [new AbortController(), key.get()];
      this.#stream = own;
      let problem = "The gateway does not answer.";
      try {
        for await (const [name, data] of events(this.#route, secret, own)) {
          if (this.#stream !== own) return;
          failures = 0;
          this.#take(name, data);
        }
      } catch (error) {
        if (error.isAuthError) return forget(secret);
        if (error.status) problem = error.message;
      }
      if (this.#stream !== own) return;
      setLive(false, problem);
      await sleep(Math.min(250 * 2 ** failures, MAX_PAUSE));
      if (this.#stream !== own) return;
    }
  }

  get #route() {
    return `/events${query({ session: this.#session, markup: true })}`;
  }

  #take(name, data) {
    const wasLive = state.live;
    if (name === "status") setClock(data.now);
    if (["status", "approvals", "session"].includes(name)) state[name] = data;
    setLive(true, null);
    this.#onEvent(wasLive ? name : "live");
  }
}

function setLive(live, problem) {
  Object.assign(state, { live, problem: live || navigator.onLine ? problem : "This device is offline." });
  redraw();
}

/** Each event's name and data, until the stream ends, falls silent or is aborted. */
async function* events(route, secret, controller) {
  let watchdog;
  const heard = () => {
    clearTimeout(watchdog);
    watchdog = setTimeout(() => controller.abort(), SILENCE_TIMEOUT);
  };
  try {
    heard();
    const { body } = await open(route, { secret, signal: controller.signal });
    const reader = body.pipeThrough(new TextDecoderStream()).getReader();
    let unread = "";
    for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
      heard();
      const whole = (unread + chunk.value).split("\n\n");
      unread = whole.pop();
      for (const event of whole) {
        const [, name, data] = event.match(/^event: (\w+)\ndata: (.*)$/) ?? [];
        if (name) yield [name, JSON.parse(data)];
      }
    }
  } finally {
    clearTimeout(watchdog);
  }
}
