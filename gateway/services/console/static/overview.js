// Keeps the Overview current. Counting takes a while, so it is done at most every few seconds.

import { $, load, onState, report } from "./console.js";

const LOOK_MS = 3000;
let stale = false;

onState((changed) => (stale ||= changed("audit") || changed("settings")));

setInterval(() => {
  if (document.hidden || document.body.dataset.link !== "live" || !(stale || $("#unindexed"))) return;
  stale = false;
  load($("main")).catch(report);
}, LOOK_MS);
