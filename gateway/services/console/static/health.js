// The Health page asks again every few seconds, since much that it shows is no event.

import { $, load, report } from "./console.js";
import { tick } from "./times.js";

const LOOK_MS = 3000;
const gone = $("#gone").content;

// What was on the page is no longer known to be true, so it goes.
addEventListener("link", ({ detail: { link, heardAt } }) => {
  if (link === "live" || !$("#heading")) return;
  $("main").replaceChildren(gone.cloneNode(true));
  $("main time").dataset.at = heardAt;
  tick();
});

async function look() {
  if (!document.hidden && document.body.dataset.link === "live") await load($("main")).catch(report);
  setTimeout(look, LOOK_MS);
}

setTimeout(look, LOOK_MS);
