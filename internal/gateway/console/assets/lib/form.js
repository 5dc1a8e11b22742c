// Makes a form from a schema. Each control is {node, read}, and read returns
// its value, or undefined if it was left empty. The gateway and the tool judge
// the values: the form only makes them JSON.
import { h, text } from "./dom.js";
import { parse, spell } from "./json.js";
import { choicesOf, propertiesOf, resolve, typeOf } from "./schema.js";

// Past these, an object is typed as JSON.
const maxDepth = 2;
const maxFields = 300;

let lastID = 0;

/** An error about one control. */
const fault = (control, message) => Object.assign(new Error(message), { control });

function number(typed, type) {
  const pattern = type === "integer" ? /^-?(0|[1-9]\d*)$/ : /^-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?$/;
  if (!pattern.test(typed.trim())) throw new Error(type === "integer" ? "must be a whole number, such as 42" : "must be a number, such as 0.5");
  return JSON.rawJSON(typed.trim());
}

function json(typed, type) {
  try {
    return parse(typed);
  } catch (error) {
    if (!type && !/^\s*["[{]/.test(typed)) return typed;
    throw new Error(`must be JSON: ${error.message}`);
  }
}

const scalars = new Map([["string", (typed) => typed], ["integer", number], ["number", number]]);

/** Returns the element for a value, what its text means, and a hint at what to type. */
function editor(schema, root) {
  const type = typeOf(schema);
  const choices = choicesOf(schema);
  const usual = schema.default === undefined || schema.default === null ? "" : `Default: ${spell(schema.default)}`;
  if (choices.length > 0) {
    const options = choices.map((choice, i) => h("option", { value: i }, spell(choice) || '""'));
    return [h("select", h("option", { value: "" }, usual || "Not set"), options), (i) => choices[i], type];
  }
  const plain = { placeholder: usual, spellcheck: "false", autocomplete: "off", autocapitalize: "off" };
  if (type === "string" && schema.format === "password") return [h("input", { ...plain, type: "password" }), String, type];
  if (type === "string") return [h("textarea", { ...plain, rows: 1 }), String, text(schema.format) || type];
  if (scalars.has(type)) return [h("input", plain), (typed) => number(typed, type), type];
  const item = type === "array" && typeOf(resolve(schema.items, root));
  if (scalars.has(item)) {
    const lines = (typed) => typed.split("\n").filter(Boolean).map((line) => scalars.get(item)(line, item));
    return [h("textarea.tall", { ...plain, rows: 2 }), lines, `${item}s, one to a line`];
  }
  return [h("textarea.mono.tall", { ...plain, rows: 2 }), (typed) => json(typed, type), type ? `${type}, as JSON` : "text or JSON"];
}

const caption = ({ name, required }, hint) => [h("span.name", name), hint && h("span.muted", hint), required && h("span.required", "required")];

function field(property, root) {
  const [control, meaning, hint] = editor(property.schema, root);
  const id = (control.id = `field-${++lastID}`);
  const help = text(property.schema.description);
  control.name = property.name;
  control.ariaRequired = property.required;
  if (help) control.setAttribute("aria-describedby", `${id}-help`);
  const read = (needed) => {
    if (control.value === "") {
      if (needed && property.required) throw fault(control, `${property.name} is required.`);
      return undefined;
    }
    try {
      return meaning(control.value);
    } catch (error) {
      throw fault(control, `${property.name} ${error.message}.`);
    }
  };
  return { read, node: h("div.field", h("label", { for: id }, caption(property, hint)), control, help && h("p.help", { id: `${id}-help` }, help)) };
}

function group(property, root, depth, budget) {
  const inner = fields(property.schema, root, depth + 1, budget);
  const read = (needed) => {
    const wanted = (needed && property.required) || Object.keys(inner.read(false)).length > 0;
    return wanted ? inner.read(needed) : undefined;
  };
  const help = text(property.schema.description);
  return { read, node: h("fieldset", h("legend", caption(property, "object")), help && h("p.help", help), inner.nodes) };
}

function fields(schema, root, depth, budget) {
  const properties = propertiesOf(schema, root);
  budget.left -= properties.length;
  const controls = properties.map((property) => {
    const size = Object.keys(property.schema.properties ?? {}).length;
    return size > 0 && size <= budget.left && depth < maxDepth ? group(property, root, depth, budget) : field(property, root);
  });
  const read = (needed) =>
    Object.fromEntries(controls.map((control, i) => [properties[i].name, control.read(needed)]).filter(([, value]) => value !== undefined));
  return { read, nodes: controls.map((control) => control.node) };
}

/** Returns {nodes, read} for a tool's arguments. read(false) lets required ones be missing. */
export const argumentFields = (schema) => fields(resolve(schema, schema), schema, 0, { left: maxFields });
