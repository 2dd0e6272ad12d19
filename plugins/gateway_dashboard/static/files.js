// The files that an agent has sent.

import { download } from "./api.js";
import { button } from "./controls.js";
import { followingEnd, h, whenNew } from "./dom.js";
import { bytes } from "./format.js";

const PICTURE = /\.(png|jpe?g|gif|webp)$/i;
const MAX_PREVIEW = 5e6;
const MAX_SIDE = 1600;
const SAVING_TIME = 60_000;

export function sentFile(session, file) {
  const isPicture = PICTURE.test(file.name) && file.size <= MAX_PREVIEW;
  const canvas = {
    role: "img",
    "aria-label": file.name,
    hidden: true,
    ...whenNew((element) => preview(element, session, file)),
  };
  return h(
    "div.file",
    isPicture && h("canvas", canvas),
    button([file.name, " ", h("span.quiet", bytes(file.size))], () => save(session, file), { title: "Download" }),
  );
}

/** A canvas needs no address for the picture, so the content security policy can stay as it is. */
async function preview(canvas, session, file) {
  const picture = await download(session, file)
    .then(createImageBitmap)
    .catch(() => null); // Its button then says what is wrong.
  if (!picture) return;
  const scale = Math.min(1, MAX_SIDE / Math.max(picture.width, picture.height));
  Object.assign(canvas, { width: picture.width * scale, height: picture.height * scale });
  canvas.getContext("2d").drawImage(picture, 0, 0, canvas.width, canvas.height);
  const scroller = canvas.closest(".scroller");
  const wasAtEnd = scroller && followingEnd.before(scroller);
  canvas.hidden = false;
  if (wasAtEnd) followingEnd.after(scroller);
}

async function save(session, file) {
  const href = URL.createObjectURL(await download(session, file));
  Object.assign(document.createElement("a"), { href, download: file.name }).click();
  setTimeout(() => URL.revokeObjectURL(href), SAVING_TIME);
}
