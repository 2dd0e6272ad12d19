// Numbers and times in words. Times follow the gateway's clock, whatever this device's says.

import { h } from "./dom.js";

let skew = 0;

export const now = () => Date.now() / 1000 + skew;
export const setClock = (seconds) => (skew = seconds - Date.now() / 1000);

export const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;
export const dollars = new Intl.NumberFormat("en", { style: "currency", currency: "USD" }).format;

export const bytes = (count) =>
  count < 1e9 ? `${(count / 1e6).toFixed(count < 1e7 ? 1 : 0)} MB` : `${(count / 1e9).toFixed(1)} GB`;

export function span(seconds) {
  const [unit, length] = [["d", 86400], ["h", 3600], ["min", 60]].find(([, n]) => seconds >= n) ?? ["s", 1];
  return `${Math.max(0, Math.floor(seconds / length))} ${unit}`;
}

export function countdown(seconds) {
  const whole = Math.max(0, Math.ceil(seconds));
  return whole < 6000 ? `${Math.floor(whole / 60)}:${String(whole % 60).padStart(2, "0")}` : span(whole);
}

export const date = (seconds, options) => new Date(seconds * 1000).toLocaleString([], options);

export const titleOf = (session) => session?.title || session?.id || "A session";

const updates = new WeakMap();

/** Have `update` redraw an element every second, for as long as it is on the page. */
export function ticking(element, update) {
  element.dataset.ticking = "";
  updates.set(element, update);
  update(element);
  return element;
}

export function tick() {
  document.querySelectorAll("[data-ticking]").forEach((element) => updates.get(element)(element));
}

export const since = (seconds, suffix = "") =>
  ticking(h("time.quiet", { title: date(seconds) }), (time) => {
    time.textContent = span(now() - seconds) + suffix;
  });
