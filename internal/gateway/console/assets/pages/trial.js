// Calls a tool from a form.
import { absolute, callTool, hasToken, taskPath } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { argumentFields } from "../lib/form.js";
import { duration, shellWord } from "../lib/format.js";
import { isObject, parse } from "../lib/json.js";
import { indent } from "../lib/jsontext.js";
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
    control.closest("form").addEventListener("input", withdraw, { once: true });
  }
  (control.querySelector("input") ?? control).focus();
}

/** Arguments as fields or as JSON, each following the other. Read returns their text, or throws. */
function argumentEditor(schema) {
  const fields = argumentFields(schema);
  const raw = h("textarea.mono.tall", { rows: 6, hidden: true, spellcheck: "false", "aria-label": "Arguments as JSON" });
  const fault = (message) => Object.assign(new Error(message), { control: raw });
  const readRaw = () => {
    try {
      if (!isObject(parse(raw.value))) throw new Error("they must be in braces");
    } catch (error) {
      throw fault(`The arguments are not a JSON object: ${error.message}.`);
    }
    return raw.value;
  };
  let written;
  const switchTo = (asJSON) => {
    if (asJSON !== raw.hidden) return true;
    try {
      if (asJSON) raw.value = written = indent(fields.read(false));
      else if (raw.value !== written && !fields.write(raw.value.trim() ? readRaw() : "{}")) throw fault("An argument is given twice: remove one.");
    } catch (error) {
      complain(error);
      return false;
    }
    [fields.control.hidden, raw.hidden] = [asJSON, !asJSON];
    raw.dispatchEvent(new Event("input", { bubbles: true })); // withdraws complaints about the other view
    return true;
  };
  return {
    read: () => (raw.hidden ? fields.read(true) : readRaw()),
    nodes: [h("div.bar", h("h3", "Arguments"), segments("Edit as", [[false, "Form"], [true, "JSON"]], switchTo)), fields.control, raw],
  };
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
      else report("bad", error.code?.replaceAll("_", " ") ?? "no answer", started, error.result ? resultView(error.result) : notice("bad", error.message),
        error.callId && h("p.help", "Call id: ", h("code", error.callId)));
    }
    if (document.activeElement === cancel) submit.focus();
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
  const onkeydown = (event) => {
    if (event.key !== "Enter") return;
    const shortcut = event.ctrlKey || event.metaKey;
    // A key that is held down calls once.
    if (event.repeat && (shortcut || !event.target.matches("textarea"))) event.preventDefault();
    else if (shortcut) onsubmit(event);
  };
  const keys = h("p.help.keys", h("kbd", "Ctrl+Enter"), " calls ", h("kbd", "Shift+Enter"), " adds a line");
  const submit = h("button.primary", { title: "Ctrl+Enter" }, tool.approvers ? "Ask for approval" : "Call tool");
  const cancel = h("button", { type: "button", hidden: true, onclick: () => running.abort() }, "Cancel");
  return h("form.trial", { onsubmit, onkeydown },
    editor.nodes, h("div.actions", submit, cancel, keys, copyButton("Copy as curl", () => curl(tool, read()))), status, outcome);
}
