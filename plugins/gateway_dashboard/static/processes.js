// The process tree, with each process's memory.

import { get } from "./api.js";
import { $, fill, h, meter } from "./dom.js";
import { bytes, titleOf } from "./format.js";
import { setFigures } from "./health.js";

const MAX_INDENT = 8;

export async function refreshProcesses(sessions) {
  const processes = await get("/processes");
  const largest = Math.max(1, ...processes.map(({ memory }) => memory));
  const depths = new Map();
  const rows = processes.map(({ pid, parent, name, role, session, memory, machine }) => {
    const depth = (depths.get(`${machine}:${parent}`) ?? -1) + 1;
    depths.set(`${machine}:${pid}`, depth);
    const isAgent = role === "agent";
    return {
      pid,
      name: isAgent ? name : role && machine ? `${role} on ${machine}` : (role ?? name),
      note: isAgent ? titleOf(sessions.find(({ id }) => id === session)) : String(pid),
      depth: Math.min(depth, MAX_INDENT),
      memory: bytes(memory),
      share: (memory / largest).toFixed(2),
    };
  });
  fill($("processes"), rows, ({ pid, name, note, depth, memory, share }) =>
    h(
      "li",
      { title: `pid ${pid}`, style: { "--depth": depth } },
      h("span.clip", `${name} `, h("span.quiet", note)),
      meter(share),
      h("span.quiet.number", memory),
    ),
  );
  setFigures({ Memory: bytes(processes.reduce((sum, { memory }) => sum + memory, 0)) });
}
