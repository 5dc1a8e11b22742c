// Reads as much of a JSON Schema as a form needs. Any value may be given as one.
import { isObject } from "./json.js";

const maxHops = 8;

const list = (value) => (Array.isArray(value) ? value : []);

function follow(root, reference) {
  if (typeof reference !== "string" || !/^#(\/|$)/.test(reference)) return undefined;
  const step = (at, name) => (typeof at === "object" && at !== null && Object.hasOwn(at, name) ? at[name] : undefined);
  return reference.split("/").slice(1).map((name) => name.replaceAll("~1", "/").replaceAll("~0", "~")).reduce(step, root);
}

/** Folds in $ref, allOf, and a union with null. Hops bounds the work, whatever refers to what. */
export function resolve(schema, root, hops = { left: maxHops }) {
  if (!isObject(schema) || hops.left-- <= 0) return {};
  const branches = list(schema.anyOf ?? schema.oneOf).filter((branch) => branch?.type !== "null");
  const parts = [follow(root, schema.$ref), ...list(schema.allOf), branches.length === 1 && branches[0]]
    .filter(isObject).slice(0, maxHops).map((part) => resolve(part, root, hops));
  if (branches.length > 1 && branches.every((branch) => branch?.const !== undefined)) parts.push({ enum: branches.map((branch) => branch.const) });
  return [...parts, schema].reduce((all, part) => ({
    ...all, ...part,
    properties: { ...all.properties, ...(isObject(part.properties) && part.properties) },
    required: [...list(all.required), ...list(part.required)],
  }), {});
}

/** Is the one type of a resolved schema, leaving null aside, or "" if it has several or none. */
export function typeOf(schema) {
  const types = [schema.type].flat().filter((type) => typeof type === "string" && type !== "null");
  return types.length === 1 ? types[0] : "";
}

/** Lists the only values that a resolved schema takes, or none if it is open. */
export function choicesOf(schema) {
  if (schema.const !== undefined) return [schema.const];
  if (Array.isArray(schema.enum)) return schema.enum;
  return typeOf(schema) === "boolean" ? [true, false] : [];
}

export const propertiesOf = (schema, root) =>
  Object.entries(schema.properties ?? {}).map(([name, inner]) => ({ name, schema: resolve(inner, root), required: schema.required.includes(name) }));
