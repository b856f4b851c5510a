// The page's data, and what its parts share. The build joins these files into one module, in the order of
// report.html. Text from the model only ever becomes a text node.

const byId = (id) => document.getElementById(id);
const report = JSON.parse(byId("data").textContent);
const cards = report.cards;
const steps = report.timing?.steps ?? [];
const totalMs = steps.reduce((sum, step) => sum + step.ms, 0);

cards.forEach((card, index) => Object.assign(card, { index, ms: null, kernels: new Set() }));
for (const step of steps.filter((each) => each.card !== null)) {
  cards[step.card].ms += step.ms;
  if (step.kernel) cards[step.card].kernels.add(step.kernel);
}
const hasErrors = cards.some((card) => card.error);

/** A property that starts with "on" is a listener, "--name" a CSS variable, and any other an attribute. */
function filled(node, properties, children) {
  for (const [key, value] of Object.entries(properties)) {
    if (key.startsWith("on")) node.addEventListener(key.slice(2), value);
    else if (key.startsWith("--")) node.style.setProperty(key, value);
    else node.setAttribute(key, value);
  }
  for (const child of children.flat()) if (child) node.append(child);
  return node;
}
const html = (tag, properties = {}, ...children) => filled(document.createElement(tag), properties, children);
const svg = (tag, properties = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), properties, children);

const largest = (numbers) => numbers.reduce((most, number) => Math.max(most, number ?? 0), 0);
const percent = (share) => (share > 0 && share < 0.0005 ? "<0.1%" : `${(100 * share).toFixed(1)}%`);
const decibels = (snr) => (snr === null ? "exact" : `${snr.toFixed(1)} dB`);
const duration = (ms) =>
  ms < 1 ? `${(1000 * ms).toFixed(ms < 0.01 ? 1 : 0)} µs` : `${ms.toFixed(ms < 100 ? 1 : 0)} ms`;
const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1) + (text.endsWith(".") ? "" : ".");

function bytes(count) {
  if (count < 1024) return `${Math.round(count)} B`;
  const [size, unit] = count < 2 ** 20 ? [count / 1024, "KiB"] : [count / 2 ** 20, "MiB"];
  return `${size.toFixed(size < 10 ? 1 : 0)} ${unit}`;
}

/** A converter that fuses nodes joins their names with semicolons. The end of a long name tells it apart. */
function brief(name, length) {
  const first = name.split(";")[0] || name;
  return first.length > length ? `…${first.slice(1 - length)}` : first;
}

const listeners = { select: [], search: [] };
const on = (event, listener) => listeners[event].push(listener);
let selected = null;

function select(card) {
  const previous = selected;
  selected = card;
  for (const listener of listeners.select) listener(card, previous);
}

const cardLink = (card, text = brief(card.name, 40) || card.op) =>
  html("button", { type: "button", class: "link", onclick: () => select(card) }, text);

const legendOf = (entries) =>
  entries.map(([label, colour]) => html("span", {}, html("i", { "--colour": colour }), label));

function adviceBox(advice, ...links) {
  return html(
    "div",
    { class: "advice" },
    html("p", {}, ...links, html("b", {}, advice.title)),
    html("p", {}, sentence(advice.reason)),
    advice.remedy && html("p", { class: "muted" }, `Remedy: ${advice.remedy}.`),
  );
}
