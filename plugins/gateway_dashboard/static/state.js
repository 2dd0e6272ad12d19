// What the event stream has said, and the way to have the page drawn again.

export const state = {
  status: null,
  approvals: [],
  /** The session in the address: undefined until it has come, and null if there is none such. */
  session: undefined,
  live: false,
  /** Why the page is not live, once an attempt has failed. */
  problem: null,
  toast: "",
};

let draw = () => {};
let isDue = false;

export function drawWith(drawer) {
  draw = drawer;
}

/** A phone opens its keyboard only for a field that gets the focus during the tap itself. */
export const drawNow = () => draw();

export function redraw() {
  if (isDue) return;
  isDue = true;
  requestAnimationFrame(() => {
    isDue = false;
    draw();
  });
}

export const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/** Every session that has an approval or a process is in the status. */
export const sessionOf = (id) => state.status?.sessions.find((session) => session.id === id);

/** Unsent words last as long as the tab, or until it is locked. */
export const kept = {
  get: (name) => JSON.parse(sessionStorage.getItem(name)),
  set: (name, value) => sessionStorage.setItem(name, JSON.stringify(value)),
};
