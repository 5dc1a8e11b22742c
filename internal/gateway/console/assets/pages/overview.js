// Services, workers and traffic.
import { get, query } from "../lib/api.js";
import { barChart, lineChart } from "../lib/chart.js";
import { fill, h } from "../lib/dom.js";
import { clock, compact, count, duration, plural } from "../lib/format.js";
import { poll, sync } from "../lib/live.js";
import { badge, card, code, empty, pageHead, segments, table } from "../lib/widgets.js";
import { connectCard } from "./connect.js";

const tones = { ready: "good", starting: "info", stopping: "warn", degraded: "warn", unavailable: "bad", down: "bad", away: "bad" };
const kinds = { app: "Go app", mcp: "MCP server", openapi: "OpenAPI", graphql: "GraphQL", command: "Commands", devices: "Devices", builtin: "Built in" };

const health = (state) => badge(`dot.${tones[state] ?? ""}`, state);

const lastError = (prefix, error) => error && h("p.last-error", prefix, error);

const logLink = (s) => s.kind !== "builtin" && h("span.muted", " · ", h("a", { href: `#/logs?${query({ service: s.name })}`, "aria-label": `Log of ${s.name}` }, "Log"));

function serviceTable(admin) {
  return table(["Service", "Health", "Kind", ...(admin ? ["Workers"] : []), ">Tools"], (s) => [
    [h("a.strong", { href: `#/tools?${query({ service: s.name })}` }, s.name), admin && logLink(s), lastError("Last error: ", s.error),
      lastError("Workers differ:\n", s.differences?.join("\n"))],
    health(s.state), kinds[s.kind] ?? s.kind, ...(admin ? [s.workers?.join(", ")] : []), count(s.tools),
  ], () => empty("tools", "No services for you", "The gateway's policy lets you use none of them."));
}

function workerTable() {
  return table(["Worker", "Health", "Services", "Version", ">Up since"], (w) => [
    [h("span.strong", w.name), w.services.map((s) => lastError(`${s.name}: `, s.error))],
    health(w.state),
    h("span.badges", w.services.map((s) => badge(s.state === "ready" ? "" : tones[s.state] ?? "", s.name, s.state))),
    w.version, w.started ? clock(w.started) : "",
  ], () => empty("activity", "No workers", "This program serves its own apps. Give it an inventory to join a broker."));
}

function figures({ services, workers = [], traffic }) {
  const ready = (rows) => rows.filter((row) => row.state === "ready").length;
  const all = [
    ["Services ready", `${ready(services)} of ${services.length}`, traffic ? `on ${plural(workers.filter((w) => w.state !== "away").length || 1, "worker")}` : "that you may use"],
    ["Tools", count(services.reduce((sum, s) => sum + s.tools, 0)), "that you may use"],
  ];
  if (!traffic) return all;
  const { ok, failed, refused, p50_ms: median, p95_ms: slow } = traffic.total;
  return [...all,
    ["Calls", count(ok + failed + refused), `${count(failed)} failed, ${count(refused)} refused`],
    ["Median latency", median ? duration(median) : "–", median ? `95% within ${duration(slow)}` : "no calls in this period"]];
}

function charts({ points, step_seconds: step }) {
  const outcomes = [{ key: "ok", name: "OK", tone: "info" }, { key: "failed", name: "Failed", tone: "bad" }, { key: "refused", name: "Refused", tone: "warn" }];
  const quantiles = [{ key: "p50_ms", name: "Median", tone: "info" }, { key: "p95_ms", name: "95th percentile", tone: "faint" }];
  return h("div.columns",
    card("Calls", h("span.muted", `per ${duration(step * 1000)}`), barChart("Calls over time", points, outcomes, compact)),
    card("Latency", h("span.muted", "of calls that ran"), lineChart("Latency over time", points, quantiles, duration)));
}

export function overviewPage({ session, signal }) {
  let period = "5m";
  const [stats, problems, warnings, traffic, advice] = [h("div.stats"), h("div.slot"), h("div.slot"), h("div.slot"), h("div.slot")];
  const [services, workers] = [serviceTable(session.admin), workerTable()];
  const refresh = poll(signal, 2000, async (attempt) => {
    const data = await get(`console/overview?period=${period}`, attempt);
    sync(stats, figures(data), ([label, value, detail]) => h("div.card.stat", h("span", label), h("strong", value), h("span.muted", detail)));
    sync(problems, data.problems ?? [], (text) => h("p.notice.bad", text));
    sync(warnings, data.warnings ?? [], (text) => h("p.notice.warn", text));
    sync(traffic, data.traffic ? [data.traffic] : [], charts);
    services.show(data.services);
    workers.show(data.workers ?? []);
    fill(advice, session.admin && data.services.every((s) => s.kind === "builtin") &&
      empty("tools", "No services of your own yet", "Add one under ", code("services"), " in the inventory. It is picked up as soon as you save."));
  });
  const choose = (chosen) => {
    period = chosen;
    refresh();
  };
  return {
    node: h("div.page",
      pageHead("Overview", "What agents can reach through this gateway.",
        session.admin && segments("Period", [["5m", "5 min"], ["15m", "15 min"], ["1h", "1 hour"]], choose)),
      problems, warnings, stats, traffic,
      card("Services", !session.admin && h("span.muted", "Admins also see workers, errors and traffic"), services.node, advice),
      session.admin && card("Workers", null, workers.node),
      connectCard(session)),
  };
}
