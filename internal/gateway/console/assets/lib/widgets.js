// The parts that several pages share.
import { query } from "./api.js";
import { fill, h, icon } from "./dom.js";
import { count } from "./format.js";
import { highlight, pretty } from "./json.js";
import { sync } from "./live.js";

export const logo = () => h("img", { src: "console/assets/logo.svg", alt: "", width: 28, height: 28 });

export const pageHead = (title, lead, ...controls) => h("header.page-head", h("div", h("h1", title), h("p", lead)), controls);

export const card = (title, aside, ...body) => h("section.card", h("header", h("h2", title), aside), body);

/** A tone is good, bad, warn, info or "". */
export const badge = (tone, label, title) => h(`span.badge.${tone}`, { title }, label);

export const notice = (tone, ...body) => h(`p.notice.${tone}`, { role: tone === "bad" && "alert" }, body);

export const empty = (iconName, title, ...advice) => h("div.empty", icon(iconName), h("strong", title), h("p", advice));

export const code = (words) => h("code", words);

export const toolHref = (tool) => `#/tools?${query({ of: tool.service, task: tool.task })}`;

/** A long name wraps after its underscores. */
export const toolName = (tool) =>
  h("span.tool-name", h("span.muted", tool.service, " / "), tool.task.split(/(?<=_)/).map((part, i) => [i > 0 && h("wbr"), part]));

/** A row of buttons of which one is pressed. Choices are [value, label] pairs. */
export function segments(label, choices, changed) {
  const press = (pressed) => buttons.forEach((button) => (button.ariaPressed = button === pressed));
  const buttons = choices.map(([value, name]) =>
    h("button", { type: "button", onclick: (event) => changed(value) === false || press(event.currentTarget) }, name));
  press(buttons[0]);
  return h("div.segments", { role: "group", "aria-label": label }, buttons);
}

/** Panels of which one is shown. Each is [label, function that makes it]. */
export function tabs(label, panels) {
  const made = new Map();
  const panel = h("div.panel", { role: "tabpanel" });
  const select = (i) => {
    if (!made.has(i)) made.set(i, panels[i][1]());
    buttons.forEach((button, j) => Object.assign(button, { ariaSelected: i === j, tabIndex: i === j ? 0 : -1 }));
    fill(panel, made.get(i)).ariaLabel = panels[i][0];
  };
  const move = (event, i) => {
    const step = { ArrowLeft: panels.length - 1, ArrowRight: 1 }[event.key];
    if (!step) return;
    select((i + step) % panels.length);
    buttons[(i + step) % panels.length].focus();
  };
  const buttons = panels.map(([name], i) => h("button", { type: "button", role: "tab", onclick: () => select(i), onkeydown: (event) => move(event, i) }, name));
  select(0);
  return h("div", h("div.tabs", { role: "tablist", "aria-label": label }, buttons), panel);
}

/** Columns are headings; one that starts with ">" holds numbers. Cells makes a row's cells. */
export function table(columns, cells, whenEmpty) {
  const kind = (i) => (columns[i].startsWith(">") ? "number" : "");
  const name = (i) => columns[i].replace(">", "");
  const body = h("tbody");
  const grid = h("table", h("thead", h("tr", columns.map((_, i) => h(`th.${kind(i)}`, { scope: "col" }, name(i))))), body);
  const node = h("div.rows", { tabindex: -1 }, h("p.loading", "Loading…"));
  const show = (rows) => {
    sync(body, rows, (row) => h("tr", cells(row).map((cell, i) => h(`td.${kind(i)}`, { "data-label": name(i) }, h("div", [cell])))));
    if (rows.length === 0) fill(node, whenEmpty());
    else if (!node.contains(grid)) fill(node, grid);
  };
  return { node, show };
}

/** Browsers have navigator.clipboard only on HTTPS and loopback. Elsewhere a page may still copy during a click. */
async function writeClipboard(content) {
  if (navigator.clipboard) return navigator.clipboard.writeText(content);
  const focused = document.activeElement;
  const oncopy = (event) => {
    event.preventDefault();
    event.clipboardData.setData("text/plain", content);
  };
  const selected = document.body.appendChild(h("textarea.offscreen", { readonly: true, oncopy }, "copy"));
  selected.focus({ preventScroll: true });
  selected.select();
  const copied = document.execCommand("copy");
  selected.remove();
  focused.focus({ preventScroll: true });
  if (!copied) throw new Error("The browser refused to copy.");
}

/** Copies the text that source returns. */
export function copyButton(label, source) {
  const copy = async () => {
    try {
      await writeClipboard(source());
      fill(button, "Copied");
    } catch {
      fill(button, "Not copied");
    }
    setTimeout(() => fill(button, label), 1500);
  };
  const button = h("button.small", { type: "button", onclick: copy, "aria-live": "polite" }, label);
  return button;
}

function download(content) {
  const url = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  h("a", { href: url, download: "result.txt" }).click();
  setTimeout(() => URL.revokeObjectURL(url), 10e3);
}

const maxShown = 100_000;

/** Shows text in a box. So much that it would stall the page is offered as a file. */
export function textBlock(content, paint = (plain) => plain) {
  return h("div.block",
    h("pre", { tabindex: 0 }, paint(content.slice(0, maxShown))),
    copyButton("Copy", () => content),
    content.length > maxShown && h("p.muted", `The first ${count(maxShown)} of ${count(content.length)} characters. `,
      h("button.small", { type: "button", onclick: () => download(content) }, "Download all")));
}

export const jsonBlock = (value) => textBlock(pretty(value), highlight);
