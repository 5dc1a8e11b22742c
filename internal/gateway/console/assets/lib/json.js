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
