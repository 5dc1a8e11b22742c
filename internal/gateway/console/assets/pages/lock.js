// Tools that the lock withholds, with how each has changed.
import { get } from "../lib/api.js";
import { h, reveal } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { poll, sync } from "../lib/live.js";
import { badge, card, code, empty, toolName } from "../lib/widgets.js";

const lineKinds = { "+": "added", "-": "removed", "@": "muted" };

function diff(unified) {
  const lines = unified.trimEnd().split("\n");
  const hunks = lines.slice(Math.max(lines.findIndex((line) => line.startsWith("@@")), 0));
  return h("pre.exact.diff", hunks.map((line) => h(`span.${lineKinds[line[0]] ?? ""}`, reveal(line, true))));
}

function changeView(change, open) {
  const label = badge(change.kind === "new" ? "info" : "warn", change.kind);
  return h("details.change", { open }, h("summary", toolName({ service: change.service, task: change.tool }), label), diff(change.diff));
}

function report({ held, changes = [] }) {
  if (held === 0) return empty("lock", "No tool is held", code("toolfab lock"), " pins every tool's definition. One that is new or changes after that is withheld, and shown here.");
  return h("div.stack.body",
    h("p", "Agents cannot see these tools. Read each change, then run ", code("toolfab lock"), " to accept them all."),
    changes.map((change) => changeView(change, changes.length <= 5)),
    held > changes.length && h("p.muted", `${count(held - changes.length)} more are held: `, code("toolfab check"), " lists them."));
}

export function lockSection(signal) {
  const body = h("div");
  poll(signal, 3000, async (attempt) => sync(body, [await get("console/lock", attempt)], report));
  return card("Tools held by the lock", null, body);
}
