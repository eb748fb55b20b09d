// The Chat page: its messages, and the form that adds one.

import { $, $$, ask, load, onState } from "./console.js";
import { keepDraft, parse, steadily } from "./regions.js";

const KEPT_MESSAGES = 200;
const form = $("#composer"), scroll = $("#scroll"), list = $("#messages");
const { id, message, file } = form.elements;
let revision = 0, leftAt = 0;

async function loadMessages() {
  const fresh = parse(await (await ask(`messages?after=${revision}`)).text());
  const following = [0, leftAt].some((place) => Math.abs(scroll.scrollTop - place) < 2);
  steadily(() => {
    for (const each of [...fresh.children]) {
      revision = Math.max(revision, each.dataset.revision);
      const old = document.getElementById(each.id);
      old ? old.replaceWith(each) : list.append(each);
    }
    while (list.children.length > KEPT_MESSAGES) list.firstElementChild.remove();
    if (following) showLatest();
  });
}

// An open card comes before the details that follow it.
function showLatest() {
  scroll.scrollTop = 0; // Its end.
  const last = $$(".mine, .card:has(.danger)", list).at(-1);
  if (last?.matches(".card")) {
    const hidden = scroll.getBoundingClientRect().top - last.getBoundingClientRect().top;
    if (hidden > 0) last.scrollIntoView({ block: last.offsetHeight > scroll.clientHeight ? "end" : "start" });
  }
  leftAt = scroll.scrollTop;
}

// Sent again after a failure or a reload, the same words keep their id, and so arrive once.
function edited() {
  id.value = crypto.randomUUID();
  [id, message].forEach(keepDraft);
  $("#attached").hidden = !file.files.length;
  $("#attached bdi").textContent = file.files[0]?.name ?? "";
}

form.addEventListener("input", edited);
form.addEventListener("posted", ({ detail: sent }) => {
  if (file.files[0]?.name === sent.get("file").name) file.value = "";
  message.value = message.value.replace(sent.get("message"), "");
  edited();
  scroll.scrollTop = 0;
});
$("#attach").addEventListener("click", () => file.click());
$("#attached button").addEventListener("click", () => {
  file.value = "";
  edited();
  message.focus();
});
// A draft outlives the page, but a chosen file cannot.
addEventListener("beforeunload", (event) => file.files.length && event.preventDefault());

onState(async (changed, state) => {
  $("#typing").hidden = !state.typing;
  if (changed("chat")) await loadMessages();
  if (changed("chat") || changed("settings")) await load($("main")); // Its heading names the model.
});
if (!id.value) edited();
if (matchMedia("(pointer: fine)").matches) message.focus();
