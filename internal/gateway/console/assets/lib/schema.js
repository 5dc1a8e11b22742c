// Reads as much of a JSON Schema as a form needs. Any value may be given as one.
import { text } from "./dom.js";
import { isObject, spell } from "./json.js";

// These bound the work, whatever refers to what.
const maxHops = 500;
const maxDepth = 12;
const maxShapes = 300;

const list = (value) => (Array.isArray(value) ? value : []);

function follow(root, reference) {
  if (typeof reference !== "string" || !/^#(\/|$)/.test(reference)) return undefined;
  const step = (at, name) => (typeof at === "object" && at !== null && Object.hasOwn(at, name) ? at[name] : undefined);
  return reference.split("/").slice(1).map((name) => name.replaceAll("~1", "/").replaceAll("~0", "~")).reduce(step, root);
}

function merge(shape, part) {
  const added = Object.entries(isObject(part.properties) ? part.properties : {})
    .map(([name, inner]) => [name, Object.hasOwn(shape.properties, name) ? { allOf: [shape.properties[name], inner] } : inner]);
  return { ...shape, ...part, properties: { ...shape.properties, ...Object.fromEntries(added) }, required: [...new Set([...shape.required, ...list(part.required)])] };
}

/** Lists a schema's shapes: one for each branch of its unions, with $ref and allOf folded in. */
export function shapesOf(schema, root, hops = { left: maxHops }, depth = 0) {
  const anything = [{ properties: {}, required: [] }];
  if (!isObject(schema) || hops.left-- <= 0 || depth > maxDepth) return anything;
  const { $ref, allOf, anyOf, oneOf, ...own } = schema;
  const inner = (part) => shapesOf(part, root, hops, depth + 1);
  const unions = [list(anyOf), list(oneOf)].filter((branches) => branches.length > 0).map((branches) => branches.slice(0, maxShapes).flatMap(inner));
  return [...[follow(root, $ref), ...list(allOf)].filter(isObject).slice(0, maxShapes).map(inner), [own], ...unions].reduce(
    (shapes, parts) => shapes.slice(0, Math.ceil(maxShapes / parts.length)).flatMap((shape) => parts.map((part) => merge(shape, part))).slice(0, maxShapes), anything);
}

/** Lists the types that a shape takes. */
export function typesOf(shape) {
  const stated = [shape.type].flat().filter((type) => typeof type === "string");
  if (stated.length > 0) return shape.nullable === true ? [...stated, "null"] : stated;
  if (Object.keys(shape.properties).length > 0) return ["object"];
  return shape.items ? ["array"] : ["string", "number", "boolean", "array", "object", "null"];
}

/** Lists the only values that a shape takes, or none if it is open. */
export const choicesOf = (shape) => (shape.const !== undefined ? [shape.const] : list(shape.enum));

/** A property's fallback is what is sent if it is required and left empty: its default, or its only value. */
export const propertiesOf = (shape, root, tagged) => Object.entries(shape.properties).map(([name, schema]) => {
  const shapes = shapesOf(schema, root);
  const choices = shapes.length === 1 ? choicesOf(shapes[0]) : [];
  const only = choices.length === 1 ? choices[0] : undefined;
  const usual = shapes.find((one) => one.default !== undefined)?.default;
  return {
    name, shapes, only, usual, fallback: only === undefined ? usual : only,
    // The constant that tells one variant from another is always sent.
    required: shape.required.includes(name) || (tagged && only !== undefined),
    help: text(schema?.description) || text(shapes[0].description),
  };
});

/** Names each of an object's shapes by what tells it from the others. */
export function variantNames(shapes, root) {
  const traits = shapes.map((shape) => {
    const properties = propertiesOf(shape, root);
    return [
      [text(shape.title)].filter(Boolean),
      properties.filter(({ only }) => only !== undefined).map(({ name, only }) => `${name}: ${spell(only)}`),
      shape.required.map(text), Object.keys(shape.properties),
    ];
  });
  const distinct = (words, rank) => words.filter((word) => !traits.every((other) => other[rank].includes(word))).slice(0, 4).join(", ");
  return traits.map((own, i) => own.map(distinct).find(Boolean) ?? `variant ${i + 1}`);
}
