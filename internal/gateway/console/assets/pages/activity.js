// Live calls and jobs.
import { get } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { clock, duration } from "../lib/format.js";
import { poll } from "../lib/live.js";
import { badge, code, empty, jsonBlock, pageHead, segments, table, toolHref, toolName } from "../lib/widgets.js";

const outcomes = {
  running: ["info", "Under way"],
  "needs approval": ["warn", "Waiting for an approver"],
  ok: ["good", "The tool answered"],
  joined: ["good", "An identical call used the approval"],
  task: ["good", "It went on as a task, whose job has the result"],
  tool_error: ["bad", "The tool reported an error"],
  bad_arguments: ["warn", "Its arguments do not fit the schema"],
  error: ["bad", "A protocol error or a timeout"],
  cancelled: ["", "The caller left, or its request or job was cancelled"],
  unanswered: ["", "The caller never answered a question"],
  hidden: ["warn", "Policy or the lock hides it from the caller"],
  rejected: ["warn", "A guardrail or a condition refused it"],
  rate_limited: ["warn", "Over a rate limit"],
  held: ["warn", "The caller left while it awaited approval"],
  approved: ["warn", "Approved after the caller left. It runs if the same call is made again"],
  denied: ["warn", "An approver denied it"],
  expired: ["warn", "Nobody decided in time"],
  withheld: ["warn", "It ran, but its result was not delivered"],
};
const jobTones = { held: "warn", queued: "info", running: "info", input_required: "warn", completed: "good", failed: "bad" };

const muted = (words) => h("span.muted", words);

const toolLink = (row) => h("a", { href: toolHref(row) }, toolName(row));

const outcomeOf = (call) => call.outcome ?? (call.needs_approval ? "needs approval" : "running");

/** Says who decided what, for a call or a job. */
function decisionOf({ decision, approver, withdrawn_by }) {
  const words = {
    approved: `Approved by ${approver}`,
    denied: `Denied by ${approver}`,
    withdrawn: withdrawn_by ? `Withdrawn by ${withdrawn_by}` : "Withdrawn, as its job was cancelled or a user was disabled",
  }[decision];
  return words && h("p.help", words);
}

function callCells(call) {
  const [tone, meaning] = outcomes[outcomeOf(call)] ?? [""];
  return [
    h("time", { datetime: call.time, title: call.id }, clock(call.time)),
    [call.user ?? muted("anonymous"), call.client && h("p.help", call.client)],
    [call.method === "tools/call" ? toolLink(call) : [toolName(call), h("p.help", call.method)],
      call.error && h("p.last-error", call.error),
      call.preview && h("p.help", "Preview for an approver"),
      Object.keys(call.arguments ?? {}).length > 0 && h("details", h("summary", "Arguments"), jsonBlock(call.arguments))],
    badge(`dot.${tone}`, outcomeOf(call).replace("_", " "), meaning),
    [call.rule ?? muted("none matched"),
      decisionOf(call),
      call.observed?.map(({ rule, would }) => h("p.help", `Observed: ${rule} would ${would.replace("_", " ")}`)),
      call.redacted?.map((rule) => h("p.help", `Redacted by ${rule}`))],
    duration(call.duration_ms),
  ];
}

const errors = { "-31001": "No worker ran it", "-31002": "Its worker was lost, so its outcome is unknown", "-31003": "It timed out" };

const whyFailed = ({ outcome, code }) => errors[code] ?? (code ? `Protocol error ${code}` : outcomes[outcome]?.[1]);

const jobCells = (job) => [
  h("time", { datetime: job.created }, clock(job.created)),
  job.operator ? "operator" : job.owner ?? muted("anonymous"),
  [toolLink(job), h("p.help.mono", job.id)],
  [badge(`dot.${jobTones[job.status] ?? ""}`, job.status.replace("_", " ")), job.outcome && h("p.help", whyFailed(job))],
  [job.operator ? muted("operators skip the guards") : job.rule || muted(job.rule === "" ? "none matched" : "not recorded"), decisionOf(job)],
  job.workers?.join(", "),
];

const cellsOf = { calls: callCells, jobs: jobCells };

/** Is all that a row shows, and the names that the audit log has for it. */
const textOf = (row, cells) =>
  [row.id, row.approval, row.job, row.outcome, row.status, ...cells(row).flat(Infinity).map((part) => part?.textContent ?? (part || ""))].join(" ").toLowerCase();

export function activityPage({ session, signal }) {
  const lead = "Recent calls through this gateway, and jobs on any worker.";
  if (!session.admin) {
    const advice = ["It shows what every caller does, so it is only for the groups in ", code("gateway.auth.admins"), "."];
    return { node: h("div.page", pageHead("Activity", lead), h("div.card", empty("lock", "Activity is for admins", advice))) };
  }
  let only = "", paused = false;
  const data = { calls: [], jobs: [] };
  const search = h("input", { type: "search", placeholder: "Filter by any text", "aria-label": "Filter", oninput: () => Object.keys(data).forEach(show) });
  const nothing = (what, ...advice) => () =>
    (search.value ? empty("search", `No ${what} match`, "Try other words.") : empty("activity", `No ${what} to show`, advice));
  const tables = {
    calls: table(["Time", "Caller", "Tool", "Outcome", "Rule", ">Took"], callCells,
      nothing("calls", "They appear here as they happen. ", code("toolfab audit"), " has those from before this gateway started.")),
    jobs: table(["Time", "Caller", "Task", "Status", "Rule", "Workers"], jobCells,
      nothing("jobs", "Start one with ", code("toolfab job run SERVICE TASK"), ".")),
  };
  const show = (name) => {
    const words = search.value.toLowerCase().match(/\S+/g);
    const matches = (text) => words.every((word) => text.includes(word));
    tables[name].show(data[name].filter((row) => !words || matches(textOf(row, cellsOf[name]))));
  };

  let view = "calls";
  const body = h("div", tables.calls.node);
  const refresh = poll(signal, 1000, async (attempt) => {
    if (paused) return;
    const answer = await get(view === "jobs" ? "console/jobs" : `console/calls?only=${only}`, attempt);
    data[view] = view === "jobs" ? answer : [...answer.running.reverse(), ...(answer.ended ?? [])];
    show(view);
  });
  const setPaused = (value) => {
    fill(pause, (paused = value) ? "Resume" : "Pause");
    refresh();
  };
  const pause = h("button", { onclick: () => setPaused(!paused) }, "Pause");
  const choose = (choice) => {
    [view, only] = choice;
    fill(body, tables[view].node);
    setPaused(false);
  };
  const views = segments("Show", [[["calls", ""], "All calls"], [["calls", "trouble"], "Failed or refused"], [["calls", "observed"], "Observed"], [["jobs", ""], "Jobs"]], choose);
  return { node: h("div.page", pageHead("Activity", lead), h("section.card.activity", h("header", views, h("div.actions", search, pause)), body)) };
}
