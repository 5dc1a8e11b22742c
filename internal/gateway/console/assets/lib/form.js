// Makes a form from a schema. Values are JSON text throughout, so that they are
// sent as typed. The gateway and the tool judge them: the form only makes them JSON.
import { fill, h, text } from "./dom.js";
import { checkInput, choiceInput, fixedInput, jsonInput, linesInput, scalarInput, scalars } from "./inputs.js";
import { canonical, membersOf, objectOf } from "./jsontext.js";
import { choicesOf, propertiesOf, shapesOf, typesOf, variantNames } from "./schema.js";

// Past these, an object is typed as JSON.
const maxDepth = 2;
const maxFields = 300;

let lastID = 0;

/** An error about one control. */
const fault = (control, message) => Object.assign(new Error(message), { control });

function attempt(read) {
  try {
    return read();
  } catch {
    return undefined;
  }
}

const typeNames = { string: "text", integer: "integer", number: "number" };

const choicesIn = (shapes) => shapes.flatMap((shape) => choicesOf(shape).map((value) => ({ value, title: shape.const !== undefined && text(shape.title) })));

function listKinds(shape, usual, { root }) {
  const items = shapesOf(shape.items, root);
  const types = items.flatMap(typesOf).filter((type) => type !== "null");
  if (items.every((item) => choicesOf(item).length > 0)) return [{ name: "choices", make: () => checkInput(choicesIn(items), usual) }];
  if (shape.prefixItems || types.length !== 1 || !scalars.has(types[0])) return [];
  return [{ name: `list of ${types[0] === "string" ? "text" : `${types[0]}s`}`, make: () => linesInput(types[0], usual) }];
}

/** Lists the types that a property may be given as, each {name, make}. JSON is always one. */
function kindsOf({ shapes, usual, fallback, required }, scope) {
  const open = shapes.filter((shape) => choicesOf(shape).length === 0);
  const taking = (type) => open.filter((shape) => typesOf(shape).includes(type));
  const shown = required ? fallback : usual ?? undefined;
  const choices = choicesIn(shapes);
  const objects = taking("object").filter((shape) => Object.keys(shape.properties).length > 0);
  const fits = objects.length > 0 && scope.depth < maxDepth && objects.every((shape) => Object.keys(shape.properties).length <= scope.budget.left);
  const bare = (shape) => (type) => {
    if (type === "boolean") return { name: type, make: () => choiceInput([{ value: true }, { value: false }], shown) };
    if (type === "array") return listKinds(shape, shown, scope);
    return scalars.has(type) && { name: typeNames[type], format: text(shape.format), make: () => scalarInput(type, shown, shape.format === "password") };
  };
  const fixed = (type, name, json) => taking(type).length > 0 && { name, fixed: true, make: () => fixedInput(json) };
  const typed = [
    choices.length > 0 && { name: "choice", make: () => choiceInput(choices, shown) },
    open.flatMap((shape) => typesOf(shape).flatMap(bare(shape))),
    fits && { name: "object", make: () => objectInput(objects, { ...scope, depth: scope.depth + 1 }) },
  ].flat().filter(Boolean);
  const json = { name: "JSON", make: () => jsonInput(shown), format: typed.length === 0 && [...new Set(open.flatMap(typesOf))].join(" or ") };
  const empties = [fixed("null", "null", "null"), fixed("string", "empty text", '""'), fixed("array", "empty list", "[]"), fixed("object", "empty object", "{}")];
  return [...typed, json, ...empties].filter((kind, i, all) => kind && all.findIndex((other) => other.name === kind.name) === i);
}

/** Writes a value into an input and reports true, or clears an input that cannot hold exactly that. */
function holds(input, json) {
  const written = input.write(json);
  const exact = input.blank ? written && !input.blank() : attempt(() => canonical(input.read())) === canonical(json);
  if (!exact) input.write(undefined);
  return exact;
}

/** One property: its name, the choice of its type, and the input for that type. */
function field(property, scope) {
  const kinds = kindsOf(property, scope);
  const id = `field-${++lastID}`;
  const inputs = [];
  const inputAt = (i) => (inputs[i] ??= kinds[i].make());
  const [slot, note] = [h("div.value"), h("span.note")];
  let input;

  const show = (i) => {
    input = inputAt((picker.selectedIndex = i));
    Object.assign(input.control, { id, name: property.name, ariaRequired: property.required });
    input.control.setAttribute("aria-labelledby", `${id}-name`);
    if (property.help) input.control.setAttribute("aria-describedby", `${id}-help`);
    fill(note, kinds[i].format && h("span.muted", kinds[i].format), input.note);
    fill(slot, input.control);
  };
  const retype = () => {
    const [from, to] = [input, inputAt(picker.selectedIndex)];
    if (from.verbatim && to.verbatim) to.control.value = from.control.value;
    else if (!from.control.readOnly) {
      const json = attempt(() => (from.blank?.() ? undefined : from.read(false)));
      if (json !== undefined) holds(to, json);
    }
    show(picker.selectedIndex);
  };
  const picker = h("select.type", { tabindex: -1, "aria-label": `Type of ${property.name}`, onchange: retype }, kinds.map(({ name }) => h("option", name)));

  const blank = () => (input.blank ? input.blank() : attempt(() => input.read() === undefined) === true);
  const missing = () => {
    const empties = kinds.filter((kind) => kind.fixed).map((kind) => kind.name);
    return fault(input.control, `${property.name} is required.${empties.length > 0 ? ` To send ${empties.join(" or ")}, choose that as its type.` : ""}`);
  };
  const read = (strict) => {
    if (blank()) {
      if (!property.required) return undefined;
      if (property.fallback !== undefined) return JSON.stringify(property.fallback);
      if (!strict) return undefined;
      if (!input.blank) throw missing();
    }
    try {
      return input.read(strict);
    } catch (error) {
      throw error.control ? error : fault(input.control, `${property.name} ${error.message}.`);
    }
  };
  const write = (json) => {
    for (const made of inputs) made?.write(undefined);
    // The type that was chosen stays if it can. JSON holds anything, so it comes last.
    const rank = (i) => (kinds[i].name === "JSON" ? 2 : Number(i !== picker.selectedIndex));
    const order = [...kinds.keys()].sort((a, b) => rank(a) - rank(b));
    show(json === undefined ? 0 : order.find((i) => holds(inputAt(i), json)));
  };

  show(0);
  // Tab goes from value to value. Shift+Tab reaches the type of the value that has the focus.
  const node = h("div.field", { onfocusin: () => (picker.tabIndex = 0), onfocusout: () => (picker.tabIndex = -1) },
    h("div.caption", h("label", { id: `${id}-name`, for: id }, property.name), property.required && h("span.required", "required"), note, picker),
    slot, property.help && h("p.help", { id: `${id}-help` }, property.help));
  return { node, blank, read, write };
}

/** The fields of one shape of an object, and a box for the members that it does not name. */
function fieldSet(properties, scope) {
  scope.budget.left -= properties.length;
  const fields = new Map(properties.map((property) => [property.name, field(property, scope)]));
  const others = jsonInput();
  const othersNode = h("div.field.others", { hidden: true }, h("label", { for: (others.control.id = `field-${++lastID}`) }, "Not in the schema"), others.control);
  const readOthers = () => {
    const members = attempt(() => membersOf(others.read() ?? "{}"));
    if (!members) throw fault(others.control, 'This must be a JSON object, such as {"name": 1}, or empty.');
    return members;
  };
  return {
    nodes: [[...fields.values()].map(({ node }) => node), othersNode],
    blank: () => others.control.value === "" && [...fields.values()].every((one) => one.blank()),
    read: (strict) => [...[...fields].map(([name, one]) => [name, one.read(strict)]).filter(([, json]) => json !== undefined), ...readOthers()],
    /** Is what was entered and can be read, without the defaults. */
    entered: () => [...fields].map(([name, one]) => [name, one.blank() ? undefined : attempt(() => one.read(false))]).filter(([, json]) => json !== undefined),
    fields,
    write(members) {
      const given = new Map(members);
      for (const [name, one] of fields) one.write(given.get(name));
      const rest = members.filter(([name]) => !fields.has(name));
      others.write(rest.length > 0 ? objectOf(rest) : undefined);
      othersNode.hidden = rest.length === 0;
    },
  };
}

/** Counts the ways in which members do not fit properties. A wrong constant outweighs the rest. */
function misfits(properties, members) {
  const given = new Map(members);
  const cost = ({ name, only, required }) => {
    if (!given.has(name)) return Number(required);
    return only !== undefined && canonical(given.get(name)) !== JSON.stringify(only) ? maxFields : -1;
  };
  return properties.reduce((sum, property) => sum + cost(property), 0);
}

/** An input for an object, with a choice of variant if it has several shapes. Its write reports whether it could. */
function objectInput(shapes, scope) {
  const variants = shapes.map((shape) => propertiesOf(shape, scope.root, shapes.length > 1));
  const sets = [];
  const body = h("div.fields");
  let set;
  const show = (i) => {
    set = sets[i] ??= fieldSet(variants[i], scope);
    picker.selectedIndex = i;
    fill(body, variants[i].length === 0 && h("p.muted", "The schema names no arguments."), set.nodes);
  };
  // What the variants share comes along, but for their constants.
  const vary = () => {
    const entered = new Map(set.entered());
    show(picker.selectedIndex);
    for (const { name, only } of variants[picker.selectedIndex]) if (only === undefined && entered.has(name)) set.fields.get(name).write(entered.get(name));
  };
  const picker = h("select.variant", { id: `field-${++lastID}`, onchange: vary }, shapes.length > 1 && variantNames(shapes, scope.root).map((name) => h("option", name)));
  show(0);
  return {
    control: h("div.fields", { role: "group" }, shapes.length > 1 && h("div.field", h("label", { for: picker.id }, "Variant"), picker), body),
    blank: () => set.blank(),
    read: (strict) => objectOf(set.read(strict)),
    write(json = "{}") {
      const members = membersOf(json);
      if (!members || new Map(members).size < members.length) return false;
      const costs = variants.map((properties) => misfits(properties, members));
      const least = Math.min(...costs);
      if (members.length > 0 && costs[picker.selectedIndex] > least) show(costs.indexOf(least));
      set.write(members);
      return true;
    },
  };
}

/** Returns {control, read, write} for a tool's arguments. read(false) lets required ones be missing. */
export const argumentFields = (schema) => objectInput(shapesOf(schema, schema), { root: schema, depth: 0, budget: { left: maxFields } });
