// Numbers, times and sessions in words. Times follow the gateway's clock, whatever this device's says.

import { h } from "./dom.js";

const UNITS = { d: 86400, h: 3600, min: 60 };
const WEEK = 7 * UNITS.d;

let skew = 0;

export const now = () => Date.now() / 1000 + skew;

export function setClock(seconds) {
  skew = seconds - Date.now() / 1000;
}

export const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;
export const dollars = new Intl.NumberFormat("en", { style: "currency", currency: "USD" }).format;
export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
export const joined = (...facts) => facts.filter(Boolean).join(" · ");

export function bytes(size) {
  if (size < 1e6) return `${Math.ceil(size / 1e3)} kB`;
  return size < 1e9 ? `${(size / 1e6).toFixed(size < 1e7 ? 1 : 0)} MB` : `${(size / 1e9).toFixed(1)} GB`;
}

export function span(seconds) {
  const [unit, length] = Object.entries(UNITS).find(([, each]) => seconds >= each) ?? ["s", 1];
  return `${Math.max(0, Math.floor(seconds / length))} ${unit}`;
}

export function countdown(seconds) {
  const whole = Math.max(0, Math.ceil(seconds));
  return whole < 6000 ? `${Math.floor(whole / 60)}:${String(whole % 60).padStart(2, "0")}` : span(whole);
}

const formats = new Map();

/** Making a format is slow, and a list asks for the same one in every row. */
export function date(seconds, options) {
  const name = JSON.stringify(options);
  if (!formats.has(name)) formats.set(name, new Intl.DateTimeFormat([], options));
  return formats.get(name).format(seconds * 1000);
}

function day(seconds) {
  const isThisYear = date(seconds, { year: "numeric" }) === date(now(), { year: "numeric" });
  return date(seconds, { year: isThisYear ? undefined : "numeric", month: "short", day: "numeric" });
}

export const moment = (seconds) => `${day(seconds)}, ${date(seconds, { timeStyle: "short" })}`;

/** How long ago; or past a week, the date. */
export function since(seconds, suffix = "") {
  const age = now() - seconds;
  return h("time.quiet", { title: moment(seconds) }, age < WEEK ? span(age) + suffix : day(seconds));
}

export const stateOf = (session) => (session.archived ? "archived" : session.state);

export const titleOf = (session) => (session ? session.title || "New session" : "A session");

/** Whose a session is, and where it runs. */
export const whereabouts = (session, person = session.person) =>
  joined(person, session.project + (session.machine ? ` on ${session.machine}` : ""), session.agent, session.channel);
