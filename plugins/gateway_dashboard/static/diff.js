// One file's changed lines, in one column or side by side, each of which takes a comment.

import { h } from "./dom.js";

/** The browser lays out only the blocks that are in view. */
const BLOCK = 50;
const MAX_INDENT = 16;
const MOVES = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };
const isTouch = matchMedia("(pointer: coarse)");

/** For each file, its rows. They are described once, however the comments change. */
const described = new WeakMap();

export function lineCounts(files) {
  const sum = (name) => files.reduce((total, file) => total + file[name], 0);
  const part = (name, sign) => sum(name) > 0 && h(`span.${name}`, `${sign}${sum(name).toLocaleString("en")}`);
  return h("span.number.counts", part("added", "+"), " ", part("removed", "−"));
}

/** The comments that find their line here are added to `shown`. */
export function linesOf(file, { split, comments, shown }) {
  if (!file.hunks.length) return null;
  // Of a file that is all new or all gone, one side would be empty.
  const isSplit = split && !["added", "removed"].includes(file.kind);
  if (described.get(file)?.isSplit !== isSplit) described.set(file, { isSplit, rows: rowsOf(file, isSplit, comments) });
  const [{ rows }, own] = [described.get(file), comments.on(file.path)];
  const withComments = ({ view, places }) => {
    const here = own.filter((comment) => places.some((place) => comments.isAt(comment, place)));
    for (const comment of here) shown.add(comment);
    return [view, here.map((comment) => comments.editor(comment))];
  };
  const blocks = [];
  for (let start = 0; start < rows.length; start += BLOCK) {
    const some = rows.slice(start, start + BLOCK);
    blocks.push(h("div.block", { style: { "--rows": some.length } }, some.map(withComments)));
  }
  const last = file.hunks.at(-1).lines.findLast((line) => line.old ?? line.new);
  const style = { "--digits": `${String(Math.max(last.old, last.new)).length}ch` };
  return h("div.lines", { "data-split": isSplit, style, onkeydown: moveFocus }, blocks);
}

function rowsOf(file, isSplit, comments) {
  let isFirst = true;
  const side = (line, number) => {
    if (!line) return h("div.side", { "data-sign": "none" });
    const place = placeOf(file, line);
    const onclick = ({ target }) => {
      if (target.matches("button") || (isTouch.matches && getSelection().isCollapsed)) comments.begin(place);
    };
    const was = number === place.line ? "" : `, which was ${number}`;
    const label = `Comment on ${line.sign === "-" ? "removed " : ""}line ${place.line}${was}`;
    const tabindex = isFirst ? 0 : -1; // The arrow keys reach the others.
    isFirst = false;
    return h(
      "div.side",
      { "data-sign": line.sign, onclick },
      h("button.gutter", { type: "button", tabindex, "aria-label": label, "data-number": number }),
      h("span.code", hangingIndent(place.code), line.spans.map(span), line.ending && h("span.ending", line.ending)),
    );
  };
  const row = (lines) => {
    const [first, second] = lines;
    const sides = isSplit ? [side(first, first?.old), side(second, second?.new)] : side(first, first.new ?? first.old);
    return { view: h("div.row", sides), places: lines.filter(Boolean).map((line) => placeOf(file, line)) };
  };
  const inRows = (lines) => (isSplit ? paired(lines) : lines.map((line) => [line]));
  return file.hunks.flatMap(({ context, lines }) => [
    ...((lines[0].new ?? lines[0].old) > 1 ? [remark(`⋯ ${context}`)] : []),
    ...inRows(withEndings(lines)).map(row),
  ]);
}

/** Git's remark that a line has no newline becomes that line's `ending`. */
const withEndings = (lines) =>
  lines
    .map((line, index) => (lines[index + 1]?.sign === "\\" ? { ...line, ending: textOf(lines[index + 1]) } : line))
    .filter((line) => line.sign !== "\\");

const remark = (text) => ({ view: h("div.hunk", text), places: [] });
const textOf = (line) => line.spans.map(([text]) => text).join("");
const placeOf = (file, line) => ({ path: file.path, sign: line.sign, line: line.new ?? line.old, code: textOf(line) });

/** What wraps is indented more than its line, so that the code keeps its shape. */
function hangingIndent(code) {
  const spaces = code.match(/^ */)[0].length;
  return spaces ? { style: { "--indent": `${Math.min(spaces, MAX_INDENT) + 2}ch` } } : {};
}

function span([text, kind, isChanged]) {
  const coloured = kind ? h(`span.${kind}`, text) : text;
  return isChanged ? h("mark", coloured) : coloured;
}

/** Removed lines stand beside those that take their place. */
function paired(lines) {
  const pairs = [];
  let unmatched = 0;
  for (const line of lines) {
    if (line.sign === "-") {
      pairs.push([line, null]);
      unmatched++;
    } else if (line.sign === "+" && unmatched) {
      pairs[pairs.length - unmatched--][1] = line;
    } else {
      pairs.push([line.sign === "+" ? null : line, line]);
      unmatched = 0;
    }
  }
  return pairs;
}

function moveFocus(event) {
  const { target, currentTarget } = event;
  if (!(event.key in MOVES && target.matches(".gutter")) || event.altKey || event.metaKey) return;
  event.preventDefault();
  const [down, right] = MOVES[event.key];
  const [rows, row] = [[...currentTarget.querySelectorAll(".row")], target.closest(".row")];
  const next = rows[rows.indexOf(row) + down];
  const column = [...row.children].indexOf(target.parentElement) + right;
  (next?.children[column]?.querySelector(".gutter") ?? (down ? next?.querySelector(".gutter") : null))?.focus();
}
