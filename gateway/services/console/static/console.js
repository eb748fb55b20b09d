// Fills the frame with what the server renders, and keeps it current. The session's key is sent
// with every request; see sessions.py for why the cookie is not enough.

const KEY = "gatehouse-key";
const STEADY_MS = 700;
const KEPT_MESSAGES = 200;
const UNITS = [[86400, "d"], [3600, "h"], [60, "min"]];
const page = document.body.dataset.page;
const title = document.title;
const $ = (selector) => document.querySelector(selector);
const $$ = (selector, within = document) => [...within.querySelectorAll(selector)];
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const sources = new WeakMap(); // Each element's markup as the server sent it.
const latest = new WeakMap(); // Each region's newest request.
const settling = new WeakMap(); // Each moved button's timer.
let clockError = 0, revision = 0, heardAt = new Date(), draftId, toastTimer;

class SignedOut extends Error {}

async function ask(path, options = {}) {
  const headers = { "X-Console-Key": localStorage.getItem(KEY) ?? "" };
  const response = await fetch(`api/${path}`, { headers, ...options }).catch(() => {
    throw new Error("The gateway does not answer.");
  });
  if (!response.ok) throw new (response.status === 401 ? SignedOut : Error)(await response.text());
  const error = Date.parse(response.headers.get("Date")) - Date.now();
  clockError = Math.abs(error) > 2000 ? error : 0;
  return response;
}

function toast(text) {
  $("#toast").textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => ($("#toast").textContent = ""), 4000 + 50 * text.length);
}

function report(error) {
  if (!(error instanceof SignedOut)) return toast(error.message);
  $("main").replaceChildren();
  $("#signed-out").hidden = false;
  document.title = title;
}

function parse(html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  for (const each of $$("[id]", template.content)) sources.set(each, each.outerHTML);
  return template.content;
}

// Leaves alone what has not changed, so that focus and half-typed words stay.
function patch(parent, fresh) {
  const wanted = [...fresh.children].map((child) => {
    const old = child.id && [...parent.children].find((each) => each.id === child.id);
    if (!old) return child;
    if ("list" in old.dataset) patch(old, child);
    else if (!("keep" in old.dataset) && sources.get(old) !== sources.get(child)) return child;
    return old;
  });
  for (const old of [...parent.children]) if (!wanted.includes(old)) old.remove();
  wanted.forEach((child, index) => {
    if (parent.children[index] !== child) parent.insertBefore(child, parent.children[index] ?? null);
  });
}

// A button that has just moved under the pointer must not take a click meant for another.
function steadily(change) {
  const top = (button) => button.getBoundingClientRect().top;
  const before = new Map($$("[data-steady]").map((button) => [button, top(button)]));
  const focused = document.activeElement;
  change();
  tick();
  if (!focused.isConnected) ($("#composer textarea") ?? $("main")).focus({ preventScroll: true });
  const moved = $$("[data-steady]").filter((button) => before.get(button) !== top(button));
  for (const button of moved) {
    button.ariaDisabled = "true";
    clearTimeout(settling.get(button));
    settling.set(button, setTimeout(() => (button.ariaDisabled = null), STEADY_MS));
  }
}

async function load(region, options) {
  const mine = {};
  latest.set(region, mine);
  const html = await (await ask(region.dataset.load + location.search, options)).text();
  if (latest.get(region) !== mine) return;
  steadily(() => patch(region, parse(html)));
  for (const inner of $$("[data-load]", region)) if (!latest.has(inner)) load(inner).catch(report);
}

async function loadMessages() {
  const fresh = parse(await (await ask(`messages?after=${revision}`)).text());
  const list = $("#messages");
  steadily(() => {
    for (const message of [...fresh.children]) {
      revision = Math.max(revision, message.dataset.revision);
      const old = document.getElementById(message.id);
      old ? old.replaceWith(message) : list.append(message);
    }
    while (list.children.length > KEPT_MESSAGES) list.firstElementChild.remove();
  });
}

function relative(seconds) {
  const [size, unit] = UNITS.find(([size]) => Math.abs(seconds) >= size) ?? [];
  if (!size) return seconds > 2 ? "within a minute" : "just now";
  const span = `${Math.round(Math.abs(seconds) / size)} ${unit}`;
  return seconds > 0 ? `in ${span}` : `${span} ago`;
}

function tick() {
  const now = (Date.now() + clockError) / 1000;
  for (const time of $$("[data-at]")) time.textContent = relative(time.dataset.at - now);
  for (const clock of $$("[data-deadline]")) {
    const left = Math.max(0, Math.ceil(clock.dataset.deadline - now));
    const two = (number) => String(Math.floor(number)).padStart(2, "0");
    const hours = left >= 3600 ? `${Math.floor(left / 3600)}:` : "";
    clock.textContent = `${hours}${two((left / 60) % 60)}:${two(left % 60)}`;
    clock.classList.toggle("urgent", left < 60);
  }
}

async function follow(state, before) {
  const changed = (name) => state[name] !== before?.[name];
  for (const name of ["approvals", "people"]) $(`[data-count=${name}]`).textContent = state[name] || "";
  document.title = state.approvals ? `(${state.approvals}) ${title}` : title;
  if (before && state.toast[0] !== before.toast[0]) toast(state.toast[1]);
  if (page === "chat") {
    $("#typing").hidden = !state.typing;
    if (changed("chat")) await loadMessages();
  } else if (page === "history") {
    if (changed("chain") && $("#chain")) await load($("#chain"));
  } else if (changed("audit") || changed("people")) {
    await load($("main"));
    await pause(200); // However busy the gateway, a page asks at most five times a second.
  }
}

// EventSource cannot send the key, so the stream is read here.
async function listen() {
  let state;
  for (;;) {
    const hangUp = new AbortController();
    try {
      const response = await ask("events", { signal: hangUp.signal });
      const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
      if (!$("#heading")) await load($("main")).catch(showFault);
      $("#link").className = "live";
      $("#link").textContent = "Live";
      for (let rest = "", chunk; !(chunk = await reader.read()).done; ) {
        const events = (rest + chunk.value).split("\n\n");
        rest = events.pop();
        if (!events.length) continue;
        const next = JSON.parse(events.at(-1).slice("data: ".length));
        await follow(next, state);
        state = next;
        if (document.hidden) break; // A browser allows one site only six connections.
      }
    } catch (error) {
      if (error instanceof SignedOut) return report(error);
      $("#link").className = "";
      $("#link").textContent = "Offline";
    }
    hangUp.abort();
    const shown = new Promise((resolve) => (document.onvisibilitychange = resolve));
    await Promise.race([shown, pause(document.hidden ? 5000 : 1000)]);
  }
}

function showFault(error) {
  if (error instanceof SignedOut) return report(error);
  const notice = Object.assign(document.createElement("p"), { className: "notice bad", role: "alert" });
  const back = Object.assign(document.createElement("a"), { href: page, textContent: "Start again" });
  notice.append(`${error.message} `, back);
  $("main").replaceChildren(notice);
}

// What is on the page is no longer known to be true, so it goes.
async function refreshHealth() {
  try {
    await load($("main"), { signal: AbortSignal.timeout(10000) });
    heardAt = new Date();
  } catch (error) {
    if (error instanceof SignedOut) return report(error);
    const since = heardAt.toISOString().slice(11, 19);
    showFault(new Error(`${error.message} It last answered at ${since} UTC. Run \`gatehouse gateway status\` on its machine.`));
  }
}

async function post(form, button) {
  const action = form.dataset.post, body = new FormData(form, button);
  // Sent again after a failure, the same words keep their id, and so arrive once.
  if (action === "say") body.set("id", (draftId ??= crypto.randomUUID()));
  const answer = await (await ask(action, { method: "POST", body })).text();
  if (action === "sign-out") {
    localStorage.removeItem(KEY);
    report(new SignedOut());
  } else if (action === "say") {
    draftId = undefined;
    form.file.value = "";
    form.message.value = form.message.value.replace(body.get("message"), "");
    $("#scroll").scrollTop = 0; // Its end.
  } else if (form.dataset.into) {
    const region = document.getElementById(form.dataset.into);
    region.replaceChildren(parse(answer));
    region.scrollIntoView({ block: "nearest" });
  } else {
    if (answer) toast(answer);
    const region = form.closest("[data-load]");
    if (region?.isConnected) await load(region);
  }
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (form.method === "post") { // A download, which the browser streams to disk.
    const field = form.elements.key ?? form.appendChild(document.createElement("input"));
    Object.assign(field, { type: "hidden", name: "key", value: localStorage.getItem(KEY) });
  }
  if (!form.dataset.post) return;
  event.preventDefault();
  if (form.ariaBusy || event.submitter?.ariaDisabled) return;
  if (form.dataset.confirm && !confirm(form.dataset.confirm)) return;
  form.ariaBusy = "true";
  await post(form, event.submitter).catch(report);
  form.ariaBusy = null;
});

document.addEventListener("input", () => (draftId = undefined));

document.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  if (!event.target.matches("textarea")) return;
  event.preventDefault();
  event.target.form.requestSubmit();
});

async function signIn() {
  const secret = new URLSearchParams(location.hash.slice(1)).get("sign-in");
  if (!secret) return;
  history.replaceState(null, "", location.pathname);
  try {
    const response = await ask("sign-in", { method: "POST", body: new URLSearchParams({ secret }) });
    localStorage.setItem(KEY, await response.text());
  } catch (error) {
    Object.assign($("#refusal"), { hidden: false, textContent: error.message });
  }
}

// A link pasted into an open tab changes only the fragment.
addEventListener("hashchange", () => location.hash.startsWith("#sign-in=") && location.reload());
setInterval(tick, 500);
if (page === "health") setInterval(() => document.hidden || refreshHealth(), 5000);
await signIn();
await load($("main")).catch(showFault);
if (page === "chat" && matchMedia("(pointer: fine)").matches) $("#composer textarea")?.focus();
if ($("#signed-out").hidden) listen();
