// Keeps History current, and has an export follow the filters as they are typed.

import { $, load, onState, pause, report } from "./console.js";

const LOOK_MS = 3000;
const PAUSE_MS = 500;

onState(async (changed) => {
  if (changed("chain") && $("#chain")) await load($("#chain"));
  if (!changed("audit")) return;
  await load($("main"));
  await pause(PAUSE_MS);
});

// Neither a checkpoint nor the index writes an audit entry, so no event tells of them.
setInterval(() => {
  const region = $("#changed") ?? ($("#unindexed") && $("main"));
  if (region && !document.hidden && document.body.dataset.link === "live") load(region).catch(report);
}, LOOK_MS);

// On a phone the filters start folded, so that the results are in sight.
const phone = matchMedia("(max-width: 50rem)");
phone.onchange = () => $("#narrow")?.toggleAttribute("open", !phone.matches);
phone.onchange();

// Otherwise the server would refuse these days, on a page of its own.
function daysAreInOrder() {
  const { since, until } = $("#filters").elements;
  until.setCustomValidity(until.value && since.value > until.value ? "This is before the first day." : "");
  if (!$("#filters").checkValidity()) $("#narrow").open = true;
  return $("#filters").reportValidity();
}

document.addEventListener("input", () => $("#filters")?.elements.until.setCustomValidity(""));

document.addEventListener("submit", (event) => {
  if (event.target.matches("#filters, #export") && !daysAreInOrder()) event.preventDefault();
});

document.addEventListener("formdata", (event) => {
  if (event.target.id !== "export") return;
  for (const [name, value] of new FormData($("#filters"))) event.formData.set(name, value);
});
