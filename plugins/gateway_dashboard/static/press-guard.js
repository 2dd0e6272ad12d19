// A button that has just appeared or moved takes no press, which was meant for what was there before.

export const SETTLING_TIME = 700;
const LOOK_EVERY = 100;

/** For each guarded button: where it was last seen, and when it appeared and last moved. */
const sightings = new Map();
let timer = null;
let downAt = 0;

/** Props for such a button. */
export const guarded = {
  after(button) {
    if (!sightings.has(button)) sightings.set(button, { appearedAt: performance.now() });
    look(button);
    timer ??= setInterval(lookAtAll, LOOK_EVERY);
  },
};

function lookAtAll() {
  for (const button of sightings.keys()) {
    if (button.isConnected) look(button);
    else sightings.delete(button);
  }
  if (!sightings.size) timer = clearInterval(timer) ?? null;
}

/** A button that the person scrolls to is where they expect it, so that is no move. */
function look(button) {
  const [seen, { left, top }] = [sightings.get(button), button.getBoundingClientRect()];
  const scroller = button.closest(".scroller") ?? document.body;
  const frame = scroller.getBoundingClientRect();
  const layout = [left, top + scroller.scrollTop, frame.height, scroller.scrollHeight];
  const hasMoved = differ([left, top], seen.place) && differ(layout, seen.layout);
  Object.assign(seen, { place: [left, top], layout }, hasMoved && { movedAt: performance.now() });
  button.ariaDisabled = performance.now() - seen.movedAt < SETTLING_TIME ? "true" : null;
  return seen;
}

const differ = (these, those) => !those || these.some((value, index) => Math.abs(value - those[index]) > 2);

function noteDown({ timeStamp }) {
  downAt = timeStamp;
}

/** The keyboard's focus moves with its button, and so only a new one can take a stray key. */
function refuseEarly(event) {
  const button = event.target.closest("button");
  if (!sightings.has(button)) return;
  const { appearedAt, movedAt } = look(button);
  const settledFor = event.detail ? downAt - movedAt : event.timeStamp - appearedAt;
  if (settledFor < SETTLING_TIME) {
    event.preventDefault();
    event.stopPropagation();
  }
}

addEventListener("pointerdown", noteDown, true);
addEventListener("click", refuseEarly, true);
