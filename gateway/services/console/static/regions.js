// Changing a page under someone's hands, without losing their place, their words or their aim.

import { tick } from "./times.js";

const STEADY_MS = 700;
const GUARDED = "main form[data-post]:not([data-harmless]) button";
const RIGHT_TO_LEFT = /([\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\u{10800}-\u{10fff}\u{1e800}-\u{1efff}]+)/u;
const sources = new WeakMap(); // Each element's markup as the server sent it.
const settling = new WeakMap(); // Each moved button's timer.
const restored = new WeakSet(); // The fields that have been given their draft.

export const $ = (selector) => document.querySelector(selector);
export const $$ = (selector, within = document) => [...within.querySelectorAll(selector)];

export function parse(html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  for (const each of $$("[id]", template.content)) sources.set(each, each.outerHTML);
  for (const code of $$("pre, code:not(pre *)", template.content)) isolateWords(code);
  return template.content;
}

// Each right-to-left word reads in its own direction, but the words stay in the shell's order.
// Left to itself, a browser would show `mv A B` as `mv B A`.
function isolateWords(code) {
  for (const node of [...code.childNodes]) {
    if (node.nodeType !== Node.TEXT_NODE) isolateWords(node);
    else if (RIGHT_TO_LEFT.test(node.data)) {
      const pieces = new DocumentFragment();
      node.data.split(RIGHT_TO_LEFT).forEach((textContent, index) => {
        pieces.append(index % 2 ? Object.assign(document.createElement("bdi"), { textContent }) : textContent);
      });
      node.replaceWith(pieces);
    }
  }
}

// Leaves alone what has not changed, so that focus and half-typed words stay.
export function patch(parent, fresh) {
  const id = (element) => element.getAttribute("id"); // A form's `id` may be one of its fields.
  const present = new Map([...parent.children].map((each) => [id(each), each]));
  const wanted = [...fresh.children].map((child) => {
    const old = id(child) && present.get(id(child));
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
export function steadily(change) {
  const place = (button) => (({ x, y }) => `${x} ${y}`)(button.getBoundingClientRect());
  const before = new Map($$(GUARDED).map((button) => [button, place(button)]));
  const focused = document.activeElement;
  change();
  tick();
  restoreDrafts();
  pinCommands();
  if (!focused.isConnected) {
    const twin = $$("[data-draft]").find((field) => field.dataset.draft === focused.dataset.draft);
    (twin ?? $("#composer textarea") ?? $("main")).focus({ preventScroll: true });
  }
  for (const button of $$(GUARDED).filter((button) => before.get(button) !== place(button))) {
    button.ariaDisabled = "true";
    clearTimeout(settling.get(button));
    settling.set(button, setTimeout(() => (button.ariaDisabled = null), STEADY_MS));
  }
}

document.addEventListener("click", (event) => {
  const button = event.target.closest(GUARDED);
  const fromItsField = !event.detail && document.activeElement.matches("input");
  if (button && !fromItsField && (button.ariaDisabled || event.detail > 1)) event.preventDefault();
});

// A card's command stays in sight while the rest scrolls. A long one is not cut to fit: it scrolls
// too, so that the way to Allow leads past all of it.
function pinCommands() {
  const commands = $$(".request > pre:first-of-type, .card > pre:first-of-type");
  const fits = commands.map((command) => command.offsetHeight < innerHeight / 4);
  commands.forEach((command, index) => command.classList.toggle("pinned", fits[index]));
}
addEventListener("resize", pinCommands);

// What is typed into a field with `data-draft` lasts as long as the tab, or until a sign-out.
export function keepDraft(field) {
  const key = `draft ${field.dataset.draft}`;
  field.value ? sessionStorage.setItem(key, field.value) : sessionStorage.removeItem(key);
}

function restoreDrafts() {
  for (const field of $$("[data-draft]").filter((field) => !restored.has(field))) {
    restored.add(field);
    field.value = sessionStorage.getItem(`draft ${field.dataset.draft}`) ?? field.value;
    if (field.selectedIndex < 0) field.selectedIndex = 0; // That choice has gone.
  }
}

document.addEventListener("input", ({ target }) => target.dataset.draft && keepDraft(target));
