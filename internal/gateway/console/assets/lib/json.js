// JSON in which numbers keep their digits.
import { h, reveal } from "./dom.js";

export const exactNumbers = typeof JSON.rawJSON === "function";

/** Is JSON.parse, but a number that would not be written back the same stays raw. */
export const parse = (text) =>
  JSON.parse(text, (_, value, context) => (typeof value === "number" && String(value) !== context.source ? JSON.rawJSON(context.source) : value));

export const pretty = (value) => JSON.stringify(value, null, 2);

export const isObject = (value) => typeof value === "object" && value !== null && !Array.isArray(value) && !JSON.isRawJSON(value);

/** Writes a value as someone would type it: a string bare, the rest as JSON. */
export const spell = (value) => (typeof value === "string" ? value : JSON.stringify(value));

// A text that was cut short may end inside a string.
const token = /("[^"\\]*(?:\\[^][^"\\]*)*(?:":?|\\?$)|-?\d[\d.eE+-]*|true|false|null)/;
// The escapes that JSON.stringify writes for control characters and lone surrogates.
const escape = /(\\u[0-9a-f]{4}|\\[^u])/;
const ordinaryEscapes = ['\\"', "\\\\", "\\n", "\\t"];

const revealString = (quoted) =>
  quoted.split(escape).map((part, i) => reveal(i % 2 && !ordinaryEscapes.includes(part) ? JSON.parse(`"${part}"`) : part, true));

/** Colours JSON text, and spells out every unusual character in it. */
export const highlight = (json) =>
  json.split(token).map((part, i) => {
    if (i % 2 === 0) return reveal(part, true);
    return part[0] === '"' ? h(part.endsWith(":") ? "span.key" : "span.string", revealString(part)) : h("span.literal", part);
  });

/** Shows a string's lines one below the other, behind a bar that no text can imitate. */
function lines(text) {
  const quoted = text.split("\n").map((line) => revealString(JSON.stringify(line).slice(1, -1)));
  return h("span.string.lines", quoted.map((line, i) => [line, i < quoted.length - 1 && [h("span.muted", "\\n"), "\n"]]));
}

/**
 * Colours a value as highlight does, with the defaults of what it leaves out in
 * their places and marked. A null counts as left out.
 */
export function withDefaults(value, defaults, indent = "") {
  const inner = indent + "  ";
  const nest = (open, close, items) =>
    items.length === 0 ? open + close : [open, items.map((item, i) => [i > 0 && ",", "\n", inner, item]), "\n", indent, close];
  if (Array.isArray(value)) return nest("[", "]", value.map((item, i) => withDefaults(item, defaults?.[i], inner)));
  if (typeof value === "string" && value.includes("\n")) return [h("span.string", '"'), lines(value), indent, h("span.string", '"')];
  if (!isObject(value)) return highlight(JSON.stringify(value));
  const filled = new Map(isObject(defaults) ? Object.entries(defaults) : []);
  const key = (name) => [highlight(`${JSON.stringify(name)}:`), " "];
  const marked = (label, shown) => h("span.default", shown, h("span.badge.warn", label));
  const given = Object.entries(value).map(([name, item]) => [
    key(name), withDefaults(item, filled.get(name), inner),
    item === null && filled.has(name) && [" ", marked("default, if null counts as left out", withDefaults(filled.get(name), null, inner))],
  ]);
  const left = [...filled].filter(([name]) => !Object.hasOwn(value, name));
  return nest("{", "}", [...given, ...left.map(([name, item]) => marked("default", [key(name), withDefaults(item, null, inner)]))]);
}
