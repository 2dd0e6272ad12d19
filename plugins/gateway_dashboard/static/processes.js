// The process tree, with each process's memory.

import { Resource } from "./api.js";
import { meter } from "./controls.js";
import { h } from "./dom.js";
import { bytes, titleOf } from "./format.js";
import { serviceWith } from "./services.js";
import { sessionOf } from "./state.js";

const MAX_INDENT = 8;

const processes = new Resource();

export const refreshProcesses = () => processes.load("/processes");

export const totalMemory = () => processes.data && bytes(processes.data.reduce((sum, { memory }) => sum + memory, 0));

export function processRows() {
  const listed = processes.data ?? [];
  const largest = Math.max(1, ...listed.map(({ memory }) => memory));
  const depths = new Map();
  return listed.map((process) => {
    const { pid, parent, memory, machine } = process;
    const depth = (depths.get(`${machine}:${parent}`) ?? -1) + 1;
    depths.set(`${machine}:${pid}`, depth);
    const [name, note] = named(process);
    return h(
      "li",
      { key: `${machine}:${pid}`, title: `pid ${pid}`, style: { "--depth": Math.min(depth, MAX_INDENT) } },
      h("span.clip", `${name} `, h("span.quiet", note)),
      meter(memory / largest),
      h("span.quiet.number", bytes(memory)),
    );
  });
}

function named({ pid, name, role, session, machine }) {
  if (role === "agent") return [name, titleOf(sessionOf(session))];
  const service = serviceWith(machine, pid);
  if (service) return [service.name, `service · ${name} ${pid}`];
  return [role && machine ? `${role} on ${machine}` : (role ?? name), pid];
}
