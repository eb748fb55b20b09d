// Fills the frame with what the server renders, and keeps it current. The session's key is sent
// with every request; see sessions.py for why the cookie is not enough.
// A page's own script, if it has one, runs once the page has been filled.

import { $, $$, parse, patch, steadily } from "./regions.js";
import { absolute, browserZone, now, setClock, setZone, tick } from "./times.js";

export { $, $$ };

const KEY = "gatehouse-key";
const SILENCE_MS = 7000; // A gateway that is well writes to the stream every two seconds.
const { page, script } = document.body.dataset;
const title = document.title;
const latest = new WeakMap(); // Each region's newest request.
let toastTimer, silence, heardAt = now();
let follower = async (changed) => ["audit", "people", "settings"].some(changed) && load($("main"));

class SignedOut extends Error {}

export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

// What the page does when the gateway's state changes, in place of filling itself again.
export function onState(handler) {
  follower = handler;
}

export async function ask(path, options = {}) {
  const headers = { "X-Console-Key": localStorage.getItem(KEY) ?? "", "X-Console-Zone": browserZone };
  // Through its cache, Firefox would have the event stream wait for that of the page before.
  const response = await fetch(`api/${path}`, { headers, cache: "no-store", ...options }).catch(() => {
    throw new Error("The gateway does not answer.");
  });
  if (!response.ok) throw new (response.status === 401 ? SignedOut : Error)(await response.text());
  setClock(response.headers.get("Date"));
  return response;
}

export function toast(text) {
  $("#toast").textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => ($("#toast").textContent = ""), 4000 + 50 * text.length);
}

export function report(error) {
  if (!(error instanceof SignedOut)) return toast(error.message);
  $("main").replaceChildren();
  $("#signed-out").hidden = false;
  document.title = title;
}

export async function load(region, options) {
  const mine = {};
  latest.set(region, mine);
  const html = await (await ask(region.dataset.load + location.search, options)).text();
  if (latest.get(region) !== mine || !$("#signed-out").hidden) return;
  steadily(() => patch(region, parse(html)));
  for (const inner of $$("[data-load]", region)) if (!latest.has(inner)) load(inner).catch(report);
}

async function follow(state, before) {
  for (const name of ["approvals", "people"]) $(`[data-count=${name}]`).textContent = state[name] || "";
  document.title = state.approvals ? `(${state.approvals}) ${title}` : title;
  setZone(state.zone);
  if (before && state.toast[0] !== before.toast[0]) toast(state.toast[1]);
  await follower((name) => JSON.stringify(state[name]) !== JSON.stringify(before?.[name]), state);
  await pause(200); // However busy the gateway, a page asks at most five times a second.
}

// A page hears of it by a "link" event.
function showLink(link) {
  dispatchEvent(new CustomEvent("link", { detail: { link, heardAt } }));
  if (document.body.dataset.link === link) return;
  steadily(() => {
    document.body.dataset.link = link;
    $("#link").textContent = link === "live" ? "Live" : "Offline";
    $("#offline").textContent = link === "live" ? "" :
      `The gateway has not answered since ${absolute(heardAt, "short")}, so this page may be out of date.`;
  });
}

// A gateway that hangs, or a network that drops everything, never closes the stream.
function expectNews(hangUp) {
  clearTimeout(silence);
  silence = setTimeout(() => {
    hangUp.abort();
    showLink("offline");
  }, SILENCE_MS);
}

// EventSource cannot send the key, so the stream is read here.
async function listen() {
  let state;
  for (;;) {
    const hangUp = new AbortController();
    window.onpagehide = () => hangUp.abort();
    try {
      expectNews(hangUp);
      const response = await ask("events", { signal: hangUp.signal });
      const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
      if (!$("#heading")) await fill();
      for (let rest = "", chunk; !(chunk = await reader.read()).done; ) {
        heardAt = now();
        showLink("live");
        expectNews(hangUp);
        const events = (rest + chunk.value).split("\n\n");
        rest = events.pop();
        if (!events.length) continue;
        const next = JSON.parse(events.at(-1).slice("data: ".length));
        if ($("#heading")) await follow(next, state);
        state = next;
        if (document.hidden) break; // A browser allows one site only six connections.
      }
    } catch (error) {
      if (error instanceof SignedOut) return report(error);
      showLink("offline");
    } finally {
      clearTimeout(silence);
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

async function fill() {
  await load($("main")).then(() => script && import(`./${script}`), showFault);
}

// A form hears of its success by a "posted" event, whose detail is what was sent.
async function post(form, button) {
  const body = new FormData(form, button), region = form.closest("[data-load]");
  const answer = await (await ask(form.dataset.post, { method: "POST", body })).text();
  form.dispatchEvent(new CustomEvent("posted", { detail: body }));
  if (form.dataset.into) {
    const into = document.getElementById(form.dataset.into);
    steadily(() => {
      patch(into, parse(answer));
      into.scrollIntoView({ block: "nearest" });
    });
    if (into.matches("[tabindex]")) into.focus({ preventScroll: true });
  } else {
    if (answer) toast(answer);
    if (region?.isConnected) await load(region);
  }
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (form.method === "post") { // A download, which the browser streams to disk. It sets no header.
    for (const [name, value] of [["key", localStorage.getItem(KEY)], ["browser_zone", browserZone]]) {
      const field = form.elements[name] ?? form.appendChild(document.createElement("input"));
      Object.assign(field, { type: "hidden", name, value });
    }
  }
  if (!form.dataset.post) return;
  event.preventDefault();
  if (form.ariaBusy || (form.dataset.confirm && !confirm(form.dataset.confirm))) return;
  form.ariaBusy = "true";
  await post(form, event.submitter).catch(report);
  form.ariaBusy = null;
});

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

function signOut() {
  localStorage.removeItem(KEY);
  sessionStorage.clear();
  report(new SignedOut());
}

async function start() {
  setZone(document.body.dataset.zone);
  setInterval(tick, 500);
  await signIn();
  await fill();
  if ($("#signed-out").hidden) await listen();
}

$(".session").addEventListener("posted", signOut);
// Another tab has signed out, or in.
addEventListener("storage", () => {
  if (!localStorage.getItem(KEY)) signOut();
  else if (!$("#signed-out").hidden) location.reload();
});
// A link pasted into an open tab changes only the fragment.
addEventListener("hashchange", () => location.hash.startsWith("#sign-in=") && location.reload());
// The Back button must not bring back a page as it was before a sign-out.
addEventListener("pageshow", (event) => event.persisted && location.reload());
start();
