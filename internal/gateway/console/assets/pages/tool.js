// One tool: what it says of itself, and the rules around it.
import { h, text } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { badge, code, empty, jsonBlock, tabs, toolName } from "../lib/widgets.js";
import { trial } from "./trial.js";

const hints = [
  ["readOnlyHint", ["good", "read-only"], ["", "may write"]],
  ["destructiveHint", ["bad", "destructive"], ["", "not destructive"]],
  ["idempotentHint", ["", "idempotent"], ["", "not idempotent"]],
  ["openWorldHint", ["", "open world"], ["", "closed world"]],
];

function badges(tool) {
  const stated = hints.filter(([key]) => typeof tool.def.annotations?.[key] === "boolean");
  return h("div.badges",
    tool.approvers && badge("warn", tool.conditions ? "may need approval" : "needs approval"),
    stated.map(([key, yes, no]) => badge(...(tool.def.annotations[key] ? yes : no), "The tool's own claim, unless an override sets it")),
    tool.tags?.map((tag) => badge("", `#${tag}`)));
}

const patterns = (rule) => (rule.match ?? []).map((pattern, i) => [i > 0 && " or ", code(pattern)]);

function callRule(rule) {
  const verbs = { contains: ["contains", "contain"], equals: ["equals", "equal"], regex: ["matches", "match"] }[rule.type] ?? [rule.type, rule.type];
  return ["Rejected if ", rule.field === "*" ? "any argument" : code(rule.field), rule.allow ? ` does not ${verbs[1]} ` : ` ${verbs[0]} `, patterns(rule)];
}

function resultRule(rule) {
  if (rule.type === "limit") return [`A result over ${count(rule.limit ?? 0)} bytes is `, rule.keep ? "kept, to be read in parts" : "withheld"];
  if (rule.type === "replace") return [patterns(rule), rule.replace ? [" becomes ", code(rule.replace)] : " is removed"];
  return ["Withheld if it matches ", patterns(rule)];
}

function rulesOf(tool) {
  const explained = (stage, describe) => (rule) => [stage, describe(rule), rule.description ?? rule.message];
  return [
    ...(tool.conditions ?? []).map((name) => ["Policy", "Each call is judged by a condition", name]),
    ...(tool.rule && !tool.conditions?.includes(tool.rule) ? [["Policy", tool.refusal ?? (tool.approvers ? `${tool.conditions ? "Otherwise it" : "Each call"} needs approval by ${tool.approvers.join(" or ")}` : "Allowed"), tool.rule]] : []),
    ...(tool.guardrails ?? []).map(explained("Arguments", callRule)),
    ...(tool.rate_limits ?? []).map((name) => ["Rate", "Your calls are counted", name]),
    ...(tool.result_guardrails ?? []).map(explained("Result", resultRule)),
  ];
}

const ruleList = (rules) => (rules.length === 0
  ? empty("approvals", "No rule applies", "Your calls reach this tool as they are. Add rules under ", code("gateway.tools"), " in the inventory.")
  : h("dl.rules", rules.map(([stage, rule, note]) => h("div", h("dt", stage), h("dd", [rule], note && h("p.help", note))))));

const schemas = ({ inputSchema, outputSchema }) => [
  h("h3", "Input"), jsonBlock(inputSchema),
  h("h3", "Output"), outputSchema ? jsonBlock(outputSchema) : h("p.muted", "The tool does not describe its output."),
];

export function toolDetail(tool) {
  const rules = rulesOf(tool);
  const title = text(tool.def.title) || text(tool.def.annotations?.title);
  const description = text(tool.def.description);
  return [
    h("div.tool-head",
      h("h2", toolName(tool)),
      h("p.muted", title && `${title} · `, "Agents know it as ", code(tool.name)),
      badges(tool),
      description && h("p.description", description)),
    tabs("About the tool", [
      ["Try it", () => trial(tool)],
      [rules.length > 0 ? `Guardrails (${rules.length})` : "Guardrails", () => ruleList(rules)],
      ["Schema", () => schemas(tool.def)],
    ]),
  ];
}
