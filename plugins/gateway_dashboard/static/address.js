// The address says what the page shows, so that reloading, Back and bookmarks work.

import { path, query } from "./api.js";

export const address = {
  home: "#/",
  approvals: "#/approvals",
  system: "#/system",
  newSession: "#/new",
  transcript: (session) => path`#/sessions/${session}`,
  changes: (session, scope = {}) => path`#/sessions/${session}/changes` + query(scope),
};

/** `{view, session, scope}`. An address that names nothing is the home page's. */
export function current() {
  const [place, search] = location.hash.split("?");
  const [, session, changes] = place.match(/^#\/sessions\/(\w+)(\/changes)?$/) ?? [];
  if (!session) {
    const view = ["approvals", "system", "newSession"].find((name) => address[name] === place);
    return { view: view ?? "home", session: null };
  }
  const { turn, revision } = Object.fromEntries(new URLSearchParams(search));
  return { view: changes ? "changes" : "transcript", session, scope: { turn, revision } };
}

export function go(to) {
  location.hash = to;
}
