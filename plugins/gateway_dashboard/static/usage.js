// A plot of usage, stacked by agent.

import { Resource } from "./api.js";
import { select } from "./controls.js";
import { h } from "./dom.js";
import { compact, date, dollars, now } from "./format.js";

const HOUR = 3600;
const COLOURS = 5;
const MEASURES = {
  tokens: { of: (row) => row.input_tokens + row.output_tokens, words: compact },
  cost: { of: (row) => row.cost_usd, words: dollars },
  turns: { of: (row) => row.turns, words: compact },
};

const sum = (values) => values.reduce((total, value) => total + value, 0);

const usage = new Resource();
const shown = { measure: "tokens", hours: "48" };

export const refreshUsage = () => usage.load(`/usage?hours=${shown.hours}`);

export const costOfLastDay = () =>
  usage.data && dollars(sum(usage.data.filter((row) => row.hour > now() - 24 * HOUR).map(MEASURES.cost.of)));

export function usageCard() {
  const [rows, hours] = [usage.data ?? [], Number(shown.hours)];
  const daily = hours > 48;
  const menu = (label, name, options) =>
    select(label, shown[name], Object.entries(options), (value) => {
      shown[name] = value;
      refreshUsage();
    });
  return h(
    "section.card",
    h(
      "div.line.titled",
      h("h3.grow", "Usage"),
      menu("Measure", "measure", { tokens: "Tokens", cost: "Cost", turns: "Turns" }),
      menu("Period", "hours", { 48: "48 hours", 720: "30 days" }),
    ),
    rows.length
      ? plot({ rows, daily, measure: shown.measure, starts: daily ? lastDays(hours / 24) : lastHours(hours) })
      : h("p.none", "No turns in this period."),
  );
}

function lastHours(count) {
  return Array.from({ length: count }, (_, index) => (Math.floor(now() / HOUR) - count + 1 + index) * HOUR);
}

function lastDays(count) {
  const today = new Date(now() * 1000);
  const midnight = (back) => new Date(today.getFullYear(), today.getMonth(), today.getDate() - back);
  return Array.from({ length: count }, (_, index) => midnight(count - 1 - index) / 1000);
}

/** The least round number, with a round half, that is no less than `value`. */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * [1, 2, 3, 4, 6, 8, 10].find((step) => step * power >= value * 0.9999);
}

function plot({ rows, daily, measure, starts }) {
  const { of, words } = MEASURES[measure];
  const agents = [...new Set(rows.map((row) => row.agent))].sort();
  const bars = starts.map(() => agents.map(() => 0));
  for (const row of rows) {
    const bar = bars[starts.findLastIndex((start) => start <= row.hour)];
    if (bar) bar[agents.indexOf(row.agent)] += of(row);
  }
  const top = roundUp(Math.max(measure === "cost" ? 0.02 : 2, ...bars.map(sum)));
  const totals = agents.map((_, index) => words(sum(bars.map((bar) => bar[index]))));
  const when = (start) =>
    date(start, daily ? { month: "short", day: "numeric" } : { weekday: "short", hour: "numeric" });
  const swatch = (index, style) => h("i", { style: { background: `var(--series-${index % COLOURS})`, ...style } });
  const column = (bar, at) =>
    h(
      "div.bar",
      { title: [when(starts[at]), ...bar.map((value, index) => `${agents[index]}: ${words(value)}`)].join("\n") },
      bar.map((value, index) => value > 0 && swatch(index, { height: `${(100 * value) / top}%` })),
    );
  return h(
    "div",
    { id: "plot" },
    h(
      "div.legend.quiet",
      agents.map((agent, index) => h("span", swatch(index), `${agent} `, h("b", totals[index]))),
    ),
    h(
      "div.chart",
      { role: "img", "aria-label": `${measure} by ${daily ? "day" : "hour"}` },
      h(
        "div.scale.quiet",
        [top, top / 2, 0].map((value) => h("span", words(value))),
      ),
      h("div.bars", bars.map(column)),
      h(
        "div.dates.quiet",
        [0, 1, 2, 3].map((third) => h("span", when(starts[Math.round((third * (starts.length - 1)) / 3)]))),
      ),
    ),
  );
}
