// Building the page. Strings only ever become text nodes, never markup.

export const $ = (id) => document.getElementById(id);

/** `h("p.quiet", {title: "x"}, "text")`. Children that are null or false are left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.entries(value).forEach((rule) => element.style.setProperty(...rule));
    else element.setAttribute(name, value);
  }
  element.append(...children.flat().filter((child) => child != null && child !== false));
  return element;
}

const renderedFrom = new WeakMap();

/** Show `items`, leaving alone those that are unchanged, and so what is typed or selected there. */
export function fill(container, items, render) {
  const old = new Map([...container.children].map((child) => [renderedFrom.get(child), child]));
  const wanted = items.map((item) => {
    const json = JSON.stringify(item);
    const element = old.get(json) ?? render(item);
    old.delete(json);
    renderedFrom.set(element, json);
    return element;
  });
  const kept = new Set(wanted);
  [...container.children].filter((child) => !kept.has(child)).forEach((child) => child.remove());
  wanted.forEach((element, index) => {
    const there = container.children[index] ?? null;
    if (there !== element) container.insertBefore(element, there);
  });
}

export const badge = (state, label = state) => h("span.badge", { "data-state": state }, label);

export const meter = (share) => h("div.meter", h("span", { style: { width: `${share * 100}%` } }));

let toastTimer;

export function toast(text) {
  Object.assign($("toast"), { textContent: text, hidden: false });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => ($("toast").hidden = true), 6000);
}

/** Do what a control stands for, once at a time, and say so if it fails. */
export async function attempt(control, action) {
  control.disabled = true;
  try {
    await action();
  } catch (error) {
    toast(error.message);
  } finally {
    control.disabled = false;
  }
}

export const button = (label, action, selector = "button") =>
  h(selector, { type: "button", onclick: (event) => attempt(event.currentTarget, action) }, label);
