// Services, each with its screen, or the end of its log if it has no terminal.

import { path, query, Resource } from "./api.js";
import { badge, failure } from "./controls.js";
import { followingEnd, h } from "./dom.js";
import { joined, since } from "./format.js";
import { redraw } from "./state.js";

const LOG_LINES = 200;
const PALETTE = {
  black: "#0b0c11",
  red: "#ff7b84",
  green: "#52d79b",
  yellow: "#f0c264",
  blue: "#7fa9ff",
  magenta: "#d397ff",
  cyan: "#5fd4e6",
  white: "#d5d8e4",
  brightblack: "#7c8196",
};

const services = new Resource();
/** For each service: whether it is open, its output, and up to where that was read. */
let screens = new Map();

const keyOf = ({ machine, workspace, name }) => JSON.stringify([machine, workspace, name]);

export const serviceWith = (machine, pid) =>
  services.data?.find((service) => service.pid === pid && (service.machine ?? null) === machine);

export async function refreshServices() {
  await services.load("/services");
  const listed = services.data ?? [];
  const screenOf = (service, index) => screens.get(keyOf(service)) ?? { isOpen: index === 0, output: new Resource() };
  screens = new Map(listed.map((service, index) => [keyOf(service), screenOf(service, index)]));
  await Promise.all(listed.map(refreshScreen));
}

function refreshScreen(service) {
  const { name, machine, workspace, started_at, output_bytes } = service;
  const [screen, position] = [screens.get(keyOf(service)), `${started_at}/${output_bytes}`];
  if (!screen?.isOpen || (screen.readTo === position && !screen.output.error)) return;
  screen.readTo = position;
  const wanted = query({ machine: machine ?? ".", workspace, screen: true, lines: LOG_LINES });
  return screen.output.load(path`/services/${name}/logs` + wanted);
}

/** Null if the plugin is switched off. */
export function serviceRows() {
  if (services.error?.status === 404) return null;
  return services.data?.filter((service) => screens.has(keyOf(service))).map(row);
}

function row(service) {
  const screen = screens.get(keyOf(service));
  const facts = joined(
    service.workspace.split("/").at(-1),
    service.machine && `on ${service.machine}`,
    service.exit_code === null ? service.pid && `pid ${service.pid}` : `exit code ${service.exit_code}`,
    service.reason,
    service.restarts && `restarts: ${service.restarts}`,
  );
  const ontoggle = ({ target }) => {
    screen.isOpen = target.open;
    refreshScreen(service);
    redraw();
  };
  const { data, error } = screen.output;
  return h(
    "li",
    { key: keyOf(service) },
    h(
      "details.service",
      { open: screen.isOpen, ontoggle },
      h(
        "summary.line",
        h("b.clip", service.name),
        badge(service.state),
        h("span.quiet.grow", facts),
        since(service.exited_at ?? service.started_at ?? service.created_at),
      ),
      failure(error?.message),
      screen.isOpen && data && h("pre.screen", { tabindex: 0, ...followingEnd }, output(data)),
    ),
  );
}

function output({ rows, text }) {
  const lines = rows?.slice(0, rows.findLastIndex((runs) => runs.length) + 1);
  return lines?.map((runs) => h("span", runs.map(styled), "\n")) ?? text;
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
