// Services, each with its screen, or the end of its log if it has no terminal.

import { get, path } from "./api.js";
import { $, attempt, badge, fill, h } from "./dom.js";
import { since } from "./format.js";

const opened = new Set();
const screens = new Map();

export async function refreshServices() {
  const services = await get("/services").catch((error) => {
    if (error.status !== 404) throw error;
  });
  $("services-card").hidden = !services;
  if (!services) return;
  const rows = services.map(({ id, name, workspace, state, pid, exit_code, started_at }) => (
    { id, name, workspace, state, pid, exit_code, started_at }
  ));
  fill($("services"), rows, row);
  await Promise.all(rows.filter(({ id }) => opened.has(id)).map(refreshScreen));
}

function row(service) {
  return h("details.service", h("summary.line", h("b.clip", service.name), badge(service.state)));
}

async function refreshScreen(service) {}
