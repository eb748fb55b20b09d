// Keeps the verdict true: it is asked for again whenever the person, a grant or a setting changes.

import { $, ask, load, onState, report } from "./console.js";
import { parse, patch, steadily } from "./regions.js";

const LOOK_MS = 10000;
let shown; // The route and the fields of the check whose verdict is on the page.

async function checkAgain() {
  if (!shown || !$("#verdict")) return;
  const mine = (shown = { ...shown });
  mine.body.set("as", $("#who select").value);
  const fresh = await ask(mine.route, { method: "POST", body: mine.body }).then(
    async (response) => parse(await response.text()),
    (error) => {
      const notice = new DocumentFragment();
      notice.append(Object.assign(document.createElement("p"), { className: "notice", textContent: error.message }));
      return notice;
    },
  );
  if (shown === mine && $("#verdict")) steadily(() => patch($("#verdict"), fresh));
}

async function refresh() {
  await load($("main"));
  await checkAgain();
}

document.addEventListener("formdata", ({ target, formData }) => {
  if (target.closest("#trial")) formData.set("as", $("#who select").value);
});
// It does not bubble, so it is caught on its way down.
document.addEventListener("posted", ({ target, detail }) => {
  if (target.closest("#trial")) shown = { route: target.dataset.post, body: detail };
  else checkAgain();
}, true);
document.addEventListener("change", ({ target }) => target.closest("#who") && checkAgain());

onState(async (changed) => ["audit", "people", "settings"].some(changed) && refresh());
// No event tells that a Session grant has run out, or that the sandbox has stopped working.
setInterval(() => document.hidden || document.body.dataset.link !== "live" || refresh().catch(report), LOOK_MS);
