// Services, each with its screen, or the end of its log if it has no terminal.

import { get, path } from "./api.js";
import { $, attempt, badge, fill, h } from "./dom.js";
import { since } from "./format.js";

const LOG_LINES = 40;
const PALETTE = {
  black: "#0b0c11", red: "#ff7b84", green: "#52d79b", yellow: "#f0c264",
  blue: "#7fa9ff", magenta: "#d397ff", cyan: "#5fd4e6", white: "#d5d8e4", brightblack: "#7c8196",
};

/** For each service: whether it is open, its screen, and how much output that shows. */
let views = new Map();

const keyOf = ({ machine, workspace, name }) => JSON.stringify([machine, workspace, name]);

export async function refreshServices() {
  const listing = await get("/services").catch((error) => {
    if (error.status !== 404) throw error; // Otherwise the plugin is switched off.
  });
  $("services-card").hidden = !listing;
  const services = listing ?? [];
  views = new Map(
    services.map((service, index) => {
      const view = views.get(keyOf(service)) ?? { open: index === 0, screen: h("pre.screen", { tabindex: 0 }) };
      return [keyOf(service), Object.assign(view, { service })];
    }),
  );
  fill($("services"), services.map((service) => ({ ...service, output_bytes: null })), row);
  await Promise.all([...views.values()].map(refreshScreen));
}

function row(service) {
  const view = views.get(keyOf(service));
  const facts = [
    service.workspace.split("/").at(-1),
    service.machine && `on ${service.machine}`,
    service.exit_code === null ? service.pid && `pid ${service.pid}` : `exit code ${service.exit_code}`,
    service.reason,
    service.restarts && `restarts: ${service.restarts}`,
  ];
  const ontoggle = ({ target }) => {
    view.open = target.open;
    attempt(target, () => refreshScreen(view));
  };
  const summary = h(
    "summary.line",
    h("h3.clip", service.name),
    badge(service.state),
    h("span.quiet.clip.grow", facts.filter(Boolean).join(" · ")),
    since(service.exited_at ?? service.started_at ?? service.created_at),
  );
  return h("details.service", { ontoggle, ...(view.open && { open: "" }) }, summary, view.screen);
}

async function refreshScreen(view) {
  const { name, machine, workspace, started_at, output_bytes } = view.service;
  const position = `${started_at}/${output_bytes}`;
  if (!view.open || view.shows === position) return;
  view.shows = position;
  try {
    const { rows, text } = await get(path`/services/${name}/logs?machine=${machine ?? "."}&workspace=${workspace}&screen=true&lines=${LOG_LINES}`);
    const lines = rows?.slice(0, rows.findLastIndex((runs) => runs.length) + 1);
    view.screen.replaceChildren(...(lines?.map((runs) => h("span", runs.map(styled), "\n")) ?? (text ? [text] : [])));
  } catch (error) {
    view.shows = null;
    throw error;
  }
}

function styled({ text, fg, bg, bold, italics, underscore, strikethrough, reverse }) {
  const [ink, paper] = reverse ? [bg ?? "black", fg ?? "white"] : [fg, bg];
  const style = {
    color: colour(ink),
    "background-color": colour(paper),
    "font-weight": bold ? "bold" : "",
    "font-style": italics ? "italic" : "",
    "text-decoration": underscore ? "underline" : strikethrough ? "line-through" : "",
  };
  return h("span", { style }, text);
}

const colour = (name = "") => PALETTE[name] ?? PALETTE[name.replace("bright", "")] ?? name;
