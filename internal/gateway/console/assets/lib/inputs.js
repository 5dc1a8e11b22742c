// The inputs of a form, one for each type of value. An input is {control, read, write}.
// Read returns JSON text, or undefined if it is empty, or throws. Write shows
// JSON text as best it can, and clears the input if given none.
import { fill, h } from "./dom.js";
import { plural } from "./format.js";
import { spell } from "./json.js";
import { arrayOf, canonical, compact, indent, isJSON, itemsOf } from "./jsontext.js";

const plain = { spellcheck: "false", autocomplete: "off", autocapitalize: "off" };

const unquote = (json) => (json[0] === '"' ? JSON.parse(json) : json);

const defaultHint = (usual, show = spell) => (usual === undefined ? "" : `Default: ${show(usual) || '""'}`);

function number(pattern, advice) {
  return (typed) => {
    if (!pattern.test(typed.trim())) throw new Error(advice);
    return typed.trim();
  };
}

/** What typed text means, as JSON, for each type that is typed bare. */
export const scalars = new Map([
  ["string", (typed) => JSON.stringify(typed)],
  ["integer", number(/^-?(0|[1-9]\d*)$/, "must be a whole number, such as 42")],
  ["number", number(/^-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?$/, "must be a number, such as 0.5")],
]);

const typedInput = (control, meaning, show) => ({
  control,
  read: () => (control.value === "" ? undefined : meaning(control.value)),
  write: (json) => (control.value = json === undefined ? "" : show(json)),
});

/** Enter calls the tool, unless the text already has several lines. */
function submitOnEnter(event) {
  if (event.key !== "Enter" || event.shiftKey || event.ctrlKey || event.metaKey || event.isComposing || event.target.value.includes("\n")) return;
  event.preventDefault();
  if (!event.repeat) event.target.form.requestSubmit();
}

export function scalarInput(type, usual, secret) {
  const attributes = { ...plain, placeholder: defaultHint(usual) };
  // An <input> would drop the line ends of pasted text.
  const control = type === "string" && !secret
    ? h("textarea", { ...attributes, rows: 1, onkeydown: submitOnEnter })
    : h("input", { ...attributes, type: secret && "password" });
  return { ...typedInput(control, scalars.get(type), unquote), verbatim: true };
}

export function jsonInput(usual) {
  const meaning = (typed) => {
    try {
      JSON.parse(typed);
    } catch (error) {
      throw new Error(`must be JSON: ${error.message}`);
    }
    return compact(typed);
  };
  const control = h("textarea.mono.tall", { ...plain, rows: 2, placeholder: defaultHint(usual, JSON.stringify) });
  return { ...typedInput(control, meaning, indent), verbatim: true };
}

/** Takes one item to a line, or a whole JSON list of such items. */
export function linesInput(type, usual) {
  const items = (typed) => {
    const listed = isJSON(typed) && itemsOf(typed);
    if (listed && listed.every((item) => (item[0] === '"') === (type === "string"))) return listed.map(unquote);
    return typed.split("\n").filter(Boolean);
  };
  const note = h("span.muted");
  const tally = () => fill(note, control.value && plural(items(control.value).length, "item"));
  const placeholder = Array.isArray(usual) && usual.length > 0 ? ["Default:", ...usual.map(spell)].join("\n") : "One to a line";
  const control = h("textarea.tall", { ...plain, rows: 2, placeholder, oninput: tally });
  const input = typedInput(control, (typed) => arrayOf(items(typed).map(scalars.get(type))), (json) => (itemsOf(json) ?? []).map(unquote).join("\n"));
  return { ...input, note, write: (json) => (input.write(json), tally()) };
}

/** Strings are quoted where they could be taken for another choice, as "1" for 1. */
function labelled(choices) {
  const mixed = choices.some(({ value }) => typeof value !== "string");
  return choices.map(({ value, title }) => {
    const json = JSON.stringify(value);
    const label = typeof value !== "string" || value.trim() !== value || value === "" || (mixed && isJSON(value)) ? json : value;
    return { json, label: title ? `${label} (${title})` : label };
  });
}

/** Choices are {value, title}. */
export function choiceInput(choices, usual) {
  const options = labelled(choices);
  const control = h("select", h("option", { value: "" }, defaultHint(usual) || "Not set"), options.map(({ json, label }) => h("option", { value: json }, label)));
  return {
    control,
    read: () => control.value || undefined,
    write: (wanted) => (control.selectedIndex = wanted === undefined ? 0 : 1 + options.findIndex(({ json }) => json === canonical(wanted))),
  };
}

/** A list of choices, in the order in which they were ticked. It is one stop for Tab: arrows reach the rest. */
export function checkInput(choices, usual) {
  let ticked = [];
  const options = labelled(choices);
  const boxes = options.map(({ json }, i) => h("input", {
    type: "checkbox", value: json, tabindex: i === 0 ? 0 : -1,
    oninput: () => (ticked = boxes[i].checked ? [...ticked, json] : ticked.filter((other) => other !== json)),
    onfocus: () => boxes.forEach((box, j) => (box.tabIndex = i === j ? 0 : -1)),
    onkeydown: (event) => {
      const step = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 }[event.key];
      if (!step || event.altKey) return;
      event.preventDefault();
      boxes[i + step]?.focus();
    },
  }));
  return {
    control: h("div.checks", { role: "group" }, boxes.map((box, i) => h("label", box, options[i].label))),
    note: Array.isArray(usual) && usual.length > 0 && h("span.muted", defaultHint(usual, (all) => all.map(spell).join(", "))),
    read: () => (ticked.length > 0 ? arrayOf(ticked) : undefined),
    write(wanted) {
      ticked = [...new Set(wanted && itemsOf(canonical(wanted)))].filter((item) => options.some(({ json }) => json === item));
      for (const box of boxes) box.checked = ticked.includes(box.value);
    },
  };
}

/** Is for a value that cannot be typed, since an empty input is left out. */
export const fixedInput = (json) => ({ control: h("input.mono", { readonly: true, value: json }), read: () => json, write() {} });
