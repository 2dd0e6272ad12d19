// Buttons, badges and the other small parts that every view uses.

import { h } from "./dom.js";
import { redraw, state } from "./state.js";

const TOAST_TIME = 8000;

let toastTimer;

export function toast(text) {
  state.toast = text;
  clearTimeout(toastTimer);
  if (text) toastTimer = setTimeout(() => toast(""), TOAST_TIME);
  redraw();
}

/** Do what a control stands for, once at a time, and say so if it fails. */
async function attempt(control, action) {
  if (control.ariaBusy) return;
  control.ariaBusy = "true"; // A disabled control would lose the focus.
  try {
    await action();
  } catch (error) {
    toast(error.message);
  } finally {
    control.ariaBusy = null;
    redraw();
  }
}

export function button(label, action, { kind, ...props } = {}) {
  const onclick = (event) => attempt(event.currentTarget, action);
  return h(kind ? `button.${kind}` : "button", { type: "button", onclick, ...props }, label);
}

export function form(selector, action, ...children) {
  const onsubmit = (event) => {
    event.preventDefault();
    attempt(event.currentTarget, action);
  };
  return h(selector, { onsubmit }, children);
}

/** `options` are pairs of a value and its label. */
export function select(label, value, options, choose, props) {
  const onchange = ({ target }) => {
    choose(target.value);
    redraw();
  };
  const items = options.map(([each, text]) => h("option", { key: each, value: each }, text));
  return h("select", { "aria-label": label, value, onchange, ...props }, items);
}

export const badge = (tone, label = tone) => h("span.badge", { "data-state": tone }, label);

export const meter = (share, props = {}) => h("div.meter", props, h("span", { style: { width: `${share * 100}%` } }));

export const failure = (text) => text && h("p.alert", { role: "alert" }, text);

/** A view's heading, which takes the focus when the view is opened. */
export const viewHeading = (text, tag = "h2") => h(tag, { tabindex: -1, "data-landing": true }, text);

/** Not every browser has `field-sizing`. */
export function growWithText(textarea) {
  if (CSS.supports("field-sizing", "content")) return;
  textarea.rows = textarea.value.split("\n").reduce((rows, line) => rows + 1 + Math.floor(line.length / 40), 0);
}
