// The Health page asks again every few seconds, since much that it shows is no event.

import { $, load, showFault } from "./console.js";
import { absolute, now } from "./times.js";

let heardAt = now();

// What is on the page is no longer known to be true, so it goes.
async function refresh() {
  try {
    await load($("main"), { signal: AbortSignal.timeout(10000) });
    heardAt = now();
  } catch (error) {
    showFault(error, `It last answered at ${absolute(heardAt, "full")}. Run \`gatehouse gateway status\` on its machine.`);
  }
}

setInterval(() => document.hidden || refresh(), 5000);
