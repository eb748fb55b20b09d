// Every time on a page, in the zone of the `timezone` setting or else in the browser's.

const UNITS = [[86400, "d"], [3600, "h"], [60, "min"]];
const CLOCK = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
const DAY = { day: "numeric", month: "short" };
const FORMS = {
  time: { ...CLOCK, second: "2-digit" },
  date: { ...DAY, year: "numeric" },
  short: { ...DAY, ...CLOCK },
  full: { ...DAY, year: "numeric", ...CLOCK, second: "2-digit", timeZoneName: "short" },
};
export const browserZone = Intl.DateTimeFormat().resolvedOptions().timeZone;
let clockError = 0, formats;

export const now = () => (Date.now() + clockError) / 1000;
export const absolute = (seconds, form) => formats[form].format(seconds * 1000);

export function setClock(serversDate) {
  const error = Date.parse(serversDate) - Date.now();
  clockError = Math.abs(error) > 2000 ? error : 0;
}

export function setZone(configured) {
  const timeZone = configured || browserZone;
  try {
    const format = ([name, form]) => [name, new Intl.DateTimeFormat("en-GB", { ...form, timeZone })];
    formats = Object.fromEntries(Object.entries(FORMS).map(format));
  } catch {
    return setZone(""); // This browser does not know the zone.
  }
  write(document.getElementById("zone"), `Times: ${timeZone} (${configured ? "as configured" : "your browser's"})`);
}

// Only if it differs, or a screen reader would say it again.
function write(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

function relative(seconds) {
  const [size, unit] = UNITS.find(([size]) => Math.abs(seconds) >= size) ?? [];
  if (!size) return seconds > 2 ? "within a minute" : "just now";
  const span = `${Math.round(Math.abs(seconds) / size)} ${unit}`;
  return seconds > 0 ? `in ${span}` : `${span} ago`;
}

export function tick() {
  for (const time of document.querySelectorAll("[data-at]")) {
    const { at, form } = time.dataset;
    write(time, form ? absolute(at, form) : relative(at - now()));
    time.title ||= absolute(at, "full");
  }
  for (const clock of document.querySelectorAll("[data-deadline]")) {
    const left = Math.max(0, Math.ceil(clock.dataset.deadline - now()));
    const two = (number) => String(Math.floor(number)).padStart(2, "0");
    const hours = left >= 3600 ? `${Math.floor(left / 3600)}:` : "";
    write(clock, `${hours}${two((left / 60) % 60)}:${two(left % 60)}`);
    clock.classList.toggle("urgent", left < 60);
  }
}
