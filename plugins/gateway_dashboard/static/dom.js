// Describing elements, and making the page match. Strings only ever become text, never markup.
//
// An element that is still described stays on the page, and so do its focus, its selection and
// what is typed into it. A description that is the very same object as last time is skipped.

const DRAWN = Symbol("the description that a node was last made to match");
const ID = Symbol("what tells a node from its siblings");
const HOOKS = new Set(["key", "before", "after"]);
const PROPERTIES = new Set(["value", "checked"]);
/** With these, a command could look like another one. */
const REORDERING = /[\u202a-\u202e\u2066-\u2069]/g;

class Description {
  constructor(selector, props, children) {
    Object.assign(this, { selector, props, children });
  }
}

/**
 * `h("p.quiet", {title: "x"}, "text")`. Children that are null, false or empty are left out.
 *
 * Besides attributes and handlers, there are three props: `key` tells the items of a list apart,
 * `before(element)` runs ahead of an update, and `after(element, whatBeforeGave)` once the page is
 * drawn. For a new element, only `after` runs.
 */
export function h(selector, ...children) {
  const props = children[0]?.constructor === Object ? children.shift() : {};
  return new Description(selector, props, children.flat(Infinity).filter(isShown));
}

const isShown = (child) => child !== null && child !== undefined && child !== false && child !== "";

export function render(container, children) {
  const focused = ancestry(document.activeElement);
  const afterwards = [];
  updateChildren(container, h("div", children).children, afterwards);
  if (document.activeElement === document.body) {
    // Moving an element takes its focus. If it is gone, the keyboard goes on from where it was.
    const heir = focused.find((element, depth) => element.isConnected && (!depth || element.hasAttribute("tabindex")));
    heir?.focus({ preventScroll: true });
  }
  for (const hook of afterwards) hook();
}

const ancestry = (element) => (element ? [element, ...ancestry(element.parentElement)] : []);

function updateChildren(parent, children, afterwards) {
  const old = new Map([...parent.childNodes].map((node) => [node[ID], node]));
  const counts = new Map();
  const nodes = children.map((child) => {
    const kind = `${child.selector}:${child.props?.key}`;
    counts.set(kind, (counts.get(kind) ?? 0) + 1);
    const id = `${kind}:${counts.get(kind)}`;
    const node = old.get(id) ?? create(child);
    old.delete(id);
    node[ID] = id;
    if (node[DRAWN] !== child) update(node, child, afterwards);
    return node;
  });
  for (const node of old.values()) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function create(child) {
  if (!(child instanceof Description)) return document.createTextNode("");
  const [tag, ...classes] = child.selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  return element;
}

function update(node, child, afterwards) {
  const previous = node[DRAWN];
  node[DRAWN] = child;
  if (!(child instanceof Description)) {
    node.data = String(child).replace(REORDERING, (mark) => `<U+${mark.charCodeAt(0).toString(16)}>`);
    return;
  }
  const { props } = child;
  const noted = previous && props.before?.(node);
  if (props.after) afterwards.push(() => props.after(node, noted));
  updateChildren(node, child.children, afterwards);
  for (const name of Object.keys({ ...previous?.props, ...props })) {
    if (HOOKS.has(name)) continue;
    const current = PROPERTIES.has(name) ? node[name] : previous?.props[name];
    if (props[name] !== current) set(node, name, props[name]);
  }
}

function set(element, name, value) {
  if (name.startsWith("on") || PROPERTIES.has(name)) element[name] = value;
  else if (name === "style") for (const rule of Object.entries(value)) element.style.setProperty(...rule);
  else if (name.startsWith("aria-") && typeof value === "boolean") element.setAttribute(name, value);
  else if (value === true) element.setAttribute(name, "");
  else if (value === false || value === null || value === undefined) element.removeAttribute(name);
  else element.setAttribute(name, value);
}

/** Props that run `action` once, when their element is new. */
export const whenNew = (action) => ({ before: () => true, after: (element, isOld) => isOld || action(element) });

/** Props for a scrolling element that opens at its end, and stays there unless it is scrolled away. */
export const followingEnd = {
  before: (element) => element.scrollHeight - element.scrollTop - element.clientHeight < 40,
  after(element, wasAtEnd = true) {
    if (wasAtEnd) element.scrollTop = element.scrollHeight;
  },
};
