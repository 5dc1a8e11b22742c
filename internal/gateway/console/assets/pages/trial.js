// Calls a tool from a form.
import { absolute, callTool, hasToken, taskPath } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { argumentFields } from "../lib/form.js";
import { duration, shellWord } from "../lib/format.js";
import { isObject, parse, pretty } from "../lib/json.js";
import { badge, copyButton, notice, segments } from "../lib/widgets.js";
import { resultView } from "./result.js";

// Forms outlive their page, so that a call held for approval is still there on return.
const trials = new Map();
const maxTrials = 20;

export function trial(tool) {
  const key = JSON.stringify(tool);
  const node = trials.get(key) ?? newTrial(tool);
  trials.delete(key);
  trials.set(key, node);
  if (trials.size > maxTrials) trials.delete(trials.keys().next().value);
  return node;
}

/** Shows an error under its control, until the form is edited. */
function complain({ control, message }) {
  if (!control.ariaInvalid) {
    const complaint = notice("bad", message);
    const withdraw = () => {
      complaint.remove();
      control.ariaInvalid = null;
    };
    control.ariaInvalid = true;
    control.after(complaint);
    control.form.addEventListener("input", withdraw, { once: true });
  }
  control.focus();
}

/** Arguments as fields or as JSON. Read returns their text, or throws. */
function argumentEditor(schema) {
  const fields = argumentFields(schema);
  const form = h("div.fields", fields.nodes.length > 0 ? fields.nodes : h("p.muted", "The tool names no arguments."));
  const raw = h("textarea.mono.tall", { rows: 6, hidden: true, spellcheck: "false", "aria-label": "Arguments as JSON" });
  let written;
  const switchTo = (asJSON) => {
    try {
      // JSON that was edited by hand stays, until the form changes.
      const now = asJSON ? pretty(fields.read(false)) : written;
      if (now !== written) raw.value = written = now;
    } catch (error) {
      complain(error);
      return false;
    }
    [form.hidden, raw.hidden] = [asJSON, !asJSON];
    return true;
  };
  const read = () => {
    if (raw.hidden) return JSON.stringify(fields.read(true));
    try {
      if (!isObject(parse(raw.value))) throw new Error("they must be in braces");
    } catch (error) {
      throw Object.assign(new Error(`The arguments are not a JSON object: ${error.message}.`), { control: raw });
    }
    return raw.value;
  };
  return { read, nodes: [h("div.bar", h("h3", "Arguments"), segments("Edit as", [[false, "Form"], [true, "JSON"]], switchTo)), form, raw] };
}

const curl = (tool, args) =>
  `curl ${shellWord(absolute(taskPath(tool)))}${hasToken() ? ' -H "Authorization: Bearer $TOOLFAB_TOKEN"' : ""} --json ${shellWord(args)}`;

function newTrial(tool) {
  let running;
  const outcome = h("div.outcome");
  const status = h("div.bar", { role: "status" });
  const editor = argumentEditor(tool.def.inputSchema);
  const read = () => {
    try {
      return editor.read();
    } catch (error) {
      complain(error);
      throw error;
    }
  };
  const report = (tone, label, started, ...body) => {
    fill(status, h("h3", "Result"), h("span.badges", started && h("span.muted", duration(performance.now() - started)), badge(`dot.${tone}`, label)));
    fill(outcome, body);
    outcome.scrollIntoView({ block: "nearest" });
  };

  async function call(args) {
    const started = performance.now();
    running = new AbortController();
    [submit.ariaDisabled, cancel.hidden] = [true, false];
    if (tool.approvers) report("warn", "awaiting approval", null, notice("warn", `The call runs once ${tool.approvers.join(" or ")} approves it. Keep this tab open.`));
    else report("info", "running");
    try {
      report("good", "ok", started, resultView(await callTool(tool, args, running.signal)));
    } catch (error) {
      if (running.signal.aborted) report("", "cancelled", started, h("p.muted", tool.approvers && "A request that still awaited approval is withdrawn. ", "What the tool had already done stays done."));
      else report("bad", error.code?.replaceAll("_", " ") ?? "no answer", started, error.result ? resultView(error.result) : notice("bad", error.message));
    }
    [running, submit.ariaDisabled, cancel.hidden] = [undefined, null, true];
  }

  const onsubmit = (event) => {
    event.preventDefault();
    try {
      if (!running) call(editor.read());
    } catch (error) {
      complain(error);
    }
  };
  const onkeydown = (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && onsubmit(event);
  const submit = h("button.primary", { title: "Ctrl+Enter" }, tool.approvers ? "Ask for approval" : "Call tool");
  const cancel = h("button", { type: "button", hidden: true, onclick: () => running.abort() }, "Cancel");
  return h("form.trial", { onsubmit, onkeydown },
    editor.nodes, h("div.actions", submit, cancel, copyButton("Copy as curl", () => curl(tool, read()))), status, outcome);
}
