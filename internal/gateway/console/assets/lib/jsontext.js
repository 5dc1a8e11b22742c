// Works on valid JSON as text, since parsing it would reorder keys such as "2" and drop repeated ones.

const tokens = (json) => json.match(/"[^"\\]*(?:\\.[^"\\]*)*"|[[\]{},:]|[^\s"[\]{},:]+/g);
const opens = (token) => token === "{" || token === "[";
const closes = (token) => token === "}" || token === "]";

// Deeper values are indented no further, so that the text cannot grow with the square of its length.
const maxIndent = 32;

export const compact = (json) => tokens(json).join("");

/** Changes only the space between tokens. */
export function indent(json) {
  let depth = 0;
  const line = () => "\n" + "  ".repeat(Math.min(depth, maxIndent));
  return tokens(json).map((token, i, all) => {
    if (opens(token)) return closes(all[i + 1]) ? token : (depth++, token + line());
    if (closes(token)) return opens(all[i - 1]) ? token : (depth--, line() + token);
    return token === "," ? token + line() : token === ":" ? ": " : token;
  }).join("");
}

/** Is the same text for two that differ only in space and escapes. */
export const canonical = (json) => tokens(json).map((token) => (token[0] === '"' ? JSON.stringify(JSON.parse(token)) : token)).join("");

/** Returns the tokens of each item of an array, or of each member of an object. */
function parts(json) {
  const found = [[]];
  let depth = 0;
  for (const token of tokens(json).slice(1, -1)) {
    depth += opens(token) - closes(token);
    if (token === "," && depth === 0) found.push([]);
    else found.at(-1).push(token);
  }
  return found.filter((part) => part.length > 0);
}

/** Lists an array's items as JSON, or is undefined for any other value. */
export const itemsOf = (json) => (/^\s*\[/.test(json) ? parts(json).map((part) => part.join("")) : undefined);

/** Lists an object's members as [name, JSON], or is undefined for any other value. */
export const membersOf = (json) => (/^\s*\{/.test(json) ? parts(json).map((part) => [JSON.parse(part[0]), part.slice(2).join("")]) : undefined);

export const arrayOf = (items) => `[${items.join(",")}]`;

export const objectOf = (members) => `{${members.map(([name, json]) => `${JSON.stringify(name)}:${json}`).join(",")}}`;

export function isJSON(text) {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}
