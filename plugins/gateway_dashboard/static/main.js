// Unlocking the page.

import { call } from "./api.js";
import { Board } from "./board.js";
import { key } from "./key.js";

const $ = (id) => document.getElementById(id);

function showBoard() {
  $("unlock").hidden = true;
  $("board").hidden = false;
  new Board($("board")).run();
}

$("unlock").onsubmit = async (event) => {
  event.preventDefault();
  const secret = $("key").value.trim();
  try {
    await call("GET", "/status", undefined, { secret });
  } catch (error) {
    $("refusal").textContent = error.status === 401 ? "That is not the admin key." : error.message;
    return;
  }
  key.keep(secret, $("remember").checked);
  $("key").value = "";
  if ($("board").hidden) showBoard();
};

// A page that comes back from the browser's cache has missed any lock meanwhile.
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());

if (key.get()) {
  showBoard();
} else {
  $("unlock").hidden = false;
  $("key").focus();
}
