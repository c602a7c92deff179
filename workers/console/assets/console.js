// Keys, buttons and live updates. Pages are rendered by the server: this only swaps parts of them and posts to the API.
"use strict";

const UNDO_MS = 5000;
/** A key that comes sooner after a diff appeared was meant for the item before. */
const GLANCE_MS = 700;
const PULSE_MS = 1000;
/** Times and clocks on a page go stale even when nothing happens. */
const STALE_MS = 30_000;

/** @typedef {Record<string, any>} Fields */
/** @typedef {{ path: string, input: Fields }} Order */
/** @typedef {{ orders: Order[], timer: number, toast: HTMLElement }} Held */

/** @type {Held[]} Verdicts that can still be undone. */
const held = [];
/** @type {Set<string>} Items that have a verdict here, which the server may not have yet. */
const decided = new Set();
/** @type {Set<string>} */
const ticked = new Set();
/** Keys and swaps run in order, so that a verdict is always about the item that is shown. */
let turn = Promise.resolve();
let chosenAt = 0;

/** @type {(selector: string, within?: ParentNode) => HTMLElement | null} */
const one = (selector, within = document) => within.querySelector(selector);
/** @type {(selector: string, within?: ParentNode) => HTMLElement[]} */
const all = (selector, within = document) => Array.from(within.querySelectorAll(selector));
/**
 * @param {Element | null} element
 * @returns {element is HTMLInputElement}
 */
const isField = (element) => element?.matches("textarea, select, input:not([type=checkbox])") ?? false;
/** @type {(within: ParentNode) => boolean} */
const hasTyping = (within) => all("textarea, input", within).some((field) => isField(field) && field.value !== field.defaultValue);
const rows = () => all(".rows li:not([hidden])");
const currentId = () => one("#pane")?.dataset.item;

/** @param {() => unknown} step */
function inTurn(step) {
  turn = turn.then(step).then(undefined, (error) => say(error.message, "bad")).then(() => undefined);
}

/** @type {(text: string, kind?: "bad" | "stays") => HTMLElement} */
function say(text, kind) {
  const toast = Object.assign(document.createElement("div"), { className: kind ?? "" });
  toast.append(Object.assign(document.createElement("span"), { textContent: text }));
  one("#toasts")?.append(toast);
  if (kind) toast.append(button("Close", () => toast.remove()));
  else setTimeout(() => toast.remove(), UNDO_MS);
  // Quick verdicts would otherwise cover the next brief.
  all("#toasts > [class='']").slice(0, -2).forEach((earlier) => earlier.remove());
  return toast;
}

/** @type {(label: string, onclick: () => void) => HTMLElement} */
function button(label, onclick) {
  return Object.assign(document.createElement("button"), { textContent: label, className: "quiet", onclick });
}

/** @type {(template: string, fields: Fields) => string} */
const fill = (template, fields) => template.replace(/\{(\w+)\}/g, (_, name) => encodeURIComponent(fields[name]));

/** @type {(order: Order, keepalive?: boolean) => Promise<Fields>} */
async function post({ path, input }, keepalive = false) {
  const request = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(input), keepalive };
  const response = await fetch(`/api${fill(path, input)}`, request).catch(() => null);
  const answer = await response?.json().catch(() => null);
  if (!response?.ok) throw new Error(answer?.error ?? "The instance did not answer, so this may not have been done.");
  return answer;
}

/** @type {(address: string | URL) => Promise<Document>} */
async function load(address) {
  const response = await fetch(address);
  if (response.status === 401) location.reload();
  if (!response.ok) throw new Error("That page could not be loaded.");
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

/** Leaves alone a part that someone is writing in, and never puts another commit under an open approval.
 * @param {Document} fresh */
function swapLiveParts(fresh) {
  for (const part of all("[data-live]")) {
    const next = fresh.getElementById(part.id);
    const focused = part.contains(document.activeElement) ? document.activeElement : null;
    if (!next || hasTyping(part) || isField(focused) || one("#tell:checked", part) || part.isEqualNode(next)) continue;
    if (part.dataset.pin && next.dataset.pin && part.dataset.pin !== next.dataset.pin) {
      part.removeAttribute("data-live");
      say("The fix has changed. Reload the page to read it.", "stays");
      continue;
    }
    for (const open of all("details[id][open]", part)) fresh.getElementById(open.id)?.setAttribute("open", "");
    const same = focused && all("a, button, input, summary", next).find((other) => identity(other) === identity(focused));
    part.replaceWith(next);
    same?.focus({ preventScroll: true });
  }
  markRows();
}

/** @type {(control: Element) => string} */
function identity(control) {
  const about = JSON.parse(control.getAttribute("data-input") ?? "{}").id ?? control.closest("[data-item]")?.getAttribute("data-item");
  return [control.tagName, about, control.getAttribute("href"), about ? control.getAttribute("data-path") : control.textContent].join();
}

async function refresh() {
  const fresh = await load(location.href);
  inTurn(async () => {
    swapLiveParts(fresh);
    if (one("#pane") && !currentId() && rows()[0]) await choose(rows()[0]);
  });
}

function markRows() {
  for (const row of all(".rows li")) {
    const [id, link, box] = [row.dataset.item ?? "", one("a", row), one("input", row)];
    row.hidden = decided.has(id);
    if (box instanceof HTMLInputElement) box.checked = ticked.has(id);
    if (id === currentId()) link?.setAttribute("aria-current", "true");
    else link?.removeAttribute("aria-current");
  }
  const count = all(".rows li:not([hidden]) :checked").length;
  if (count) one(".verdicts")?.setAttribute("data-ticked", String(count));
  else one(".verdicts")?.removeAttribute("data-ticked");
}

/** @param {HTMLElement | undefined} row */
async function choose(row) {
  const [link, pane, cleared] = [row && one("a", row)?.getAttribute("href"), one("#pane"), one("#cleared")];
  if (row && link) {
    pane?.replaceWith(one("#pane", await load(link)) ?? "");
    chosenAt = performance.now();
    history.replaceState(null, "", link);
    one(".split")?.classList.remove("vacant");
    row.scrollIntoView({ block: "nearest" });
    if (document.activeElement?.closest(".rows")) one("a", row)?.focus();
  } else if (pane && cleared instanceof HTMLTemplateElement) {
    pane.replaceChildren(cleared.content.cloneNode(true));
    delete pane.dataset.item;
    history.replaceState(null, "", "/");
    one(".split")?.classList.replace("chosen", "vacant");
  }
  scrollTo(0, 0);
  markRows();
}

/** @param {number} by */
function move(by) {
  const next = rows()[rows().findIndex((row) => row.dataset.item === currentId()) + by];
  return next && choose(next);
}

async function search() {
  const form = one("#filters");
  if (!(form instanceof HTMLFormElement)) return;
  const address = `/?${new URLSearchParams(fieldsOf(form))}`;
  const fresh = await load(address);
  history.replaceState(null, "", address);
  ticked.clear();
  one(".split")?.setAttribute("class", one(".split", fresh)?.className ?? "");
  for (const part of ["#list", "#pane"]) one(part)?.replaceWith(one(part, fresh) ?? "");
  markRows();
}

/** Empty fields are left out, and `a.b` names a field of `a`.
 * @param {HTMLFormElement} form */
function fieldsOf(form) {
  /** @type {Fields} */
  const fields = {};
  new FormData(form).forEach((value, name) => {
    const [outer, inner] = name.split(".");
    if (value !== "") fields[outer] = inner ? { ...fields[outer], [inner]: value } : value;
  });
  return fields;
}

/** @type {(form: HTMLFormElement, pressed: HTMLElement) => Promise<void>} */
async function give(form, pressed) {
  const { path = "", input: given = "{}", done, next, reveals, savesTo } = pressed.dataset;
  const input = { ...JSON.parse(given), ...fieldsOf(form) };
  if (savesTo && hasTyping(form)) {
    await post({ path: savesTo, input });
    delete input.seen;
  }
  const answer = await post({ path, input });
  form.reset();
  if (isField(document.activeElement)) document.activeElement.blur();
  if (next) return location.assign(fill(next, answer));
  if (reveals) {
    const value = answer[reveals].startsWith("/") ? location.origin + answer[reveals] : answer[reveals];
    const secret = Object.assign(document.createElement("input"), { value, readOnly: true, ariaLabel: reveals });
    say(done ?? "", "stays").append(secret);
    secret.select();
  } else if (done) say(done);
  await refresh();
}

/** A verdict on the ticked items, or else on the one that is shown.
 * @type {(form: HTMLFormElement, pressed: HTMLElement) => Promise<void>} */
async function hold(form, pressed) {
  const { path = "", input = "{}", verdict, done } = pressed.dataset;
  const marked = rows().filter((row) => ticked.has(row.dataset.item ?? ""));
  if (path.endsWith("/approve") && marked.some((row) => "commit" in row.dataset)) {
    throw new Error("A fix is approved by itself, with its diff in view. Untick it first.");
  }
  const box = one(`#${verdict}`, form);
  const reply = one("#tell:checked", form) && isField(box) ? box.value : undefined;
  const seen = Number(one("#list")?.dataset.seen);
  const inputs = marked.length ? marked.map((row) => ({ id: row.dataset.item, seen })) : [{ ...JSON.parse(input), reply }];
  if (inputs.some(({ id }) => decided.has(id))) return;

  const place = rows().findIndex((row) => row.dataset.item === currentId());
  const toast = say(`${done}: ${marked.length > 1 ? `${marked.length} items` : (marked[0] && one(".title", marked[0])?.textContent) ?? form.dataset.title}`);
  const entry = { orders: inputs.map((input) => ({ path, input })), toast, timer: window.setTimeout(() => release(entry), UNDO_MS) };
  toast.append(button("Undo (u)", () => inTurn(() => undo(entry))));
  held.push(entry);
  inputs.forEach(({ id }) => decided.add(id));
  ticked.clear();
  markRows();
  if (decided.has(currentId() ?? "")) await choose(rows()[Math.min(Math.max(place, 0), rows().length - 1)]);
}

/** @type {(entry: Held | undefined) => Order[]} */
function take(entry) {
  if (!entry || !held.includes(entry)) return [];
  held.splice(held.indexOf(entry), 1);
  clearTimeout(entry.timer);
  entry.toast.remove();
  return entry.orders;
}

/** @param {Held} entry */
async function release(entry) {
  const orders = take(entry);
  await Promise.all(orders.map((order) => post(order, true).catch((error) => say(error.message, "bad"))));
  await refresh();
  inTurn(() => {
    orders.forEach(({ input }) => decided.delete(input.id));
    markRows();
  });
}

/** @param {Held | undefined} entry */
async function undo(entry) {
  const ids = take(entry).map(({ input }) => input.id);
  ids.forEach((id) => decided.delete(id));
  markRows();
  const row = rows().find((row) => row.dataset.item === ids[0]);
  if (row) await choose(row);
}

/** @param {KeyboardEvent} event */
function press({ key, timeStamp }) {
  const target = one(`[data-key="${CSS.escape(key)}"]`);
  if (key === "j" || key === "k") return move(key === "j" ? 1 : -1);
  if (key === "u") return undo(held.at(-1));
  if (key === "x") return one(".rows li:has([aria-current]) input")?.click();
  if (JSON.parse(target?.dataset.input ?? "{}").commit && timeStamp < chosenAt + GLANCE_MS) return say("Read its diff first.");
  if (target instanceof HTMLButtonElement && target.form && target.dataset.verdict) return hold(target.form, target);
  return target?.click();
}

let lastKey = "";
document.addEventListener("keydown", (event) => {
  const [field, after] = [document.activeElement, lastKey];
  lastKey = "";
  if (isField(field)) {
    if (event.key === "Escape") field.blur();
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) field.form?.querySelector("button")?.click();
  } else if (event.ctrlKey || event.metaKey || event.altKey || event.key.length > 1 || event.key === " ") {
    return;
  } else if (after === "g") {
    one(`[data-go="${CSS.escape(event.key)}"]`)?.click();
  } else if (event.key === "/") {
    event.preventDefault();
    one('[data-key="/"]')?.focus();
  } else if (!event.repeat || "jk".includes(event.key)) {
    lastKey = event.key;
    inTurn(() => press(event));
  }
});

document.addEventListener("submit", (event) => {
  const [form, pressed] = [event.target, event.submitter];
  if (!(form instanceof HTMLFormElement) || !(pressed?.dataset.path || form.id === "filters")) return;
  event.preventDefault();
  if (!pressed) return one("input", form)?.blur();
  // A second click must not give the command twice.
  pressed.toggleAttribute("disabled", true);
  inTurn(() => (pressed.dataset.verdict ? hold : give)(form, pressed).finally(() => pressed.removeAttribute("disabled")));
});

document.addEventListener("click", (event) => {
  const target = event.target instanceof Element ? event.target : document.body;
  const row = target.closest(".rows li");
  if (target.id === "theme") {
    const isDark = (localStorage.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light")) === "dark";
    document.documentElement.dataset.theme = localStorage.theme = isDark ? "light" : "dark";
  } else if (row instanceof HTMLElement && target instanceof HTMLInputElement) {
    ticked[target.checked ? "add" : "delete"](row.dataset.item ?? "");
    markRows();
  } else if (row instanceof HTMLElement && one("#pane")?.checkVisibility() && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    inTurn(() => choose(row));
  }
});

let typing = 0;
document.addEventListener("input", (event) => {
  if (!(event.target instanceof Element && event.target.closest("#filters"))) return;
  clearTimeout(typing);
  typing = window.setTimeout(() => inTurn(search), 120);
});

// A verdict is not lost with its page.
document.addEventListener("visibilitychange", () => document.hidden && held.slice().forEach(release));
addEventListener("pagehide", () => held.slice().forEach(release));

async function keepUp() {
  let [pulse, refreshed] = ["", Date.now()];
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, PULSE_MS));
    if (document.hidden || !one("[data-live]")) continue;
    for (const clock of all("[data-seconds]")) {
      const left = Math.max(0, Number(clock.dataset.seconds) - Math.round((Date.now() - refreshed) / 1000));
      if (left < 3600) clock.textContent = `${Math.floor(left / 60)}:${String(left % 60).padStart(2, "0")}`;
    }
    try {
      const now = await (await fetch("/pulse")).text();
      if (now !== pulse || Date.now() - refreshed > STALE_MS) await refresh().then(() => ([pulse, refreshed] = [now, Date.now()]));
    } catch {
      // The instance is restarting. The next pulse will tell.
    }
  }
}

if (localStorage.theme) document.documentElement.dataset.theme = localStorage.theme;
keepUp();
