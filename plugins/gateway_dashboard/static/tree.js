// Sessions that work for other sessions.

import { address } from "./address.js";
import { h } from "./dom.js";
import { titleOf } from "./format.js";
import { sessionOf } from "./state.js";

/**
 * Each session with its `depth`, and children right after their parent. One whose parent is missing
 * stands alone. A family takes the place of its first member, so a child that asks brings it to the top.
 */
export function nested(sessions) {
  const byId = new Map(sessions.map((session) => [session.id, session]));
  const families = new Map();
  for (let session of sessions) {
    for (; session; session = byId.get(session.child_of)) {
      const parent = byId.get(session.child_of);
      families.set(parent, (families.get(parent) ?? new Set()).add(session));
    }
  }
  const below = (parent, depth) =>
    [...(families.get(parent) ?? [])].flatMap((session) => [{ ...session, depth }, ...below(session, depth + 1)]);
  return below(undefined, 0);
}

/** Props that indent a row. */
export const atDepth = (depth) => ({ "data-child": depth > 0, style: { "--depth": depth } });

/** Only a session that is in use is known by its title. */
export function parentOf(child) {
  const parent = sessionOf(child.child_of);
  return parent ? titleOf(parent) : "another session";
}

export const parentLink = (session) =>
  session.child_of &&
  h("p.quiet.clip", "Works for ", h("a", { href: address.transcript(session.child_of) }, parentOf(session)));
