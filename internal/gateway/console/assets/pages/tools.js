// Finds a tool. The gateway searches, and sends a page of the list at a time.
import { get, query } from "../lib/api.js";
import { fill, h, icon } from "../lib/dom.js";
import { count, plural } from "../lib/format.js";
import { sync } from "../lib/live.js";
import { badge, empty, notice, pageHead, toolName } from "../lib/widgets.js";
import { toolDetail } from "./tool.js";

const kinds = [["", "Any kind"], ["read_only", "Read-only"], ["writes", "May write"], ["destructive", "Destructive"]];

const option = ([value, label]) => h("option", { value }, label);

/** The list, whose rows call open. Only one row is a stop for Tab: arrows reach the rest. */
function toolList(signal, open, loaded) {
  const [rows, tail, tally] = [h("div"), h("div"), h("p.tally", { role: "status" })];
  const scroller = h("div.tool-list", rows, tail);
  let filter, tools, attempt, chosen;

  const mark = () => {
    const current = tools?.findIndex((tool) => tool.service === chosen?.service && tool.task === chosen?.task);
    [...rows.children].forEach((link, i) => Object.assign(link, { ariaCurrent: i === current ? "true" : null, tabIndex: i === Math.max(current, 0) ? 0 : -1 }));
  };
  const row = (tool) => h("button.tool-row", { onclick: () => open(tool) },
    h("span.title", toolName(tool), tool.read_only && badge("good", "read-only"), tool.destructive && badge("bad", "destructive")),
    h("span.summary", tool.summary ?? "No description"));
  const nearEnd = new IntersectionObserver((seen) => seen.some((s) => s.isIntersecting) && load(tools), { root: scroller, rootMargin: "600px" });
  signal.addEventListener("abort", () => nearEnd.disconnect());

  async function load(earlier) {
    nearEnd.disconnect();
    attempt?.abort();
    const mine = AbortSignal.any([signal, (attempt = new AbortController()).signal]);
    try {
      const page = await get(`console/tools?${query({ ...filter, offset: earlier.length })}`, mine);
      sync(rows, (tools = [...earlier, ...page.tools]), row);
      mark();
      fill(tally, page.found === page.all ? plural(page.all, "tool") : `${count(page.found)} of ${plural(page.all, "tool")}`);
      fill(tail, page.found === 0 && (page.all === 0
        ? empty("tools", "No tools for you", "No service offers one that policy and the lock let you use.")
        : empty("search", "Nothing matches", "Try other words, or clear the filters.")));
      if (earlier.length === 0) scroller.scrollTop = 0;
      if (tools.length < page.found) nearEnd.observe(tail.appendChild(h("p.loading", "Loading more…")));
      loaded(page);
    } catch (error) {
      if (!mine.aborted) fill(tail, notice("bad", error.message));
    }
  }

  return {
    rows, nodes: [tally, scroller],
    find(wanted) {
      if (JSON.stringify(wanted) === JSON.stringify(filter)) return undefined;
      filter = wanted;
      return load([]);
    },
    choose(tool) {
      chosen = tool;
      mark();
    },
  };
}

export function toolsPage({ params, signal }) {
  let chosen, opening, finding;
  const search = h("input", { id: "search", type: "search", placeholder: "Search tools", "aria-label": "Search tools", autocomplete: "off", spellcheck: "false" });
  const service = h("select", { "aria-label": "Service" });
  const kind = h("select", { "aria-label": "Kind" }, kinds.map(option));
  const detail = h("section.card.tool-detail", { tabindex: -1, "aria-label": "Tool" });

  const filter = () => ({ q: search.value, service: service.value, kind: kind.value });
  const address = (tool) => `#/tools?${query({ ...filter(), of: tool?.service, task: tool?.task })}`;
  const offer = (names, value) => {
    sync(service, [["", "All services"], ...[...new Set([...names, value])].filter(Boolean).map((name) => [name, name])], option);
    service.value = value;
  };
  const list = toolList(signal, (tool) => (location.hash = address(tool)), (page) => offer(page.services, service.value));

  async function open(tool) {
    opening?.abort();
    list.choose((chosen = tool));
    split.classList.toggle("open", Boolean(tool));
    if (!tool) return fill(detail, empty("tools", "Choose a tool", "See its schema and guardrails, and try it. Press ", h("kbd", "/"), " to search."));
    const mine = AbortSignal.any([signal, (opening = new AbortController()).signal]);
    const back = h("button.small.back", { onclick: () => (location.hash = address()) }, "← All tools");
    try {
      fill(detail, back, toolDetail(await get(`console/tool?${query(tool)}`, mine)));
    } catch (error) {
      if (!mine.aborted) fill(detail, back, empty("search", "This tool cannot be shown", error.message));
    }
    detail.scrollTop = 0;
    if (!search.checkVisibility()) detail.focus();
  }

  function update(wanted) {
    search.value = wanted.get("q") ?? "";
    kind.value = wanted.get("kind") ?? "";
    offer([...service.options].map((o) => o.value), wanted.get("service") ?? "");
    list.find(filter());
    open(wanted.has("task") ? { service: wanted.get("of"), task: wanted.get("task") } : undefined);
  }

  const changed = () => {
    history.replaceState(null, "", address(chosen));
    finding = list.find(filter());
  };
  const keys = async (event) => {
    const inSearch = event.target === search;
    if (inSearch && event.key === "Enter") {
      await finding;
      list.rows.firstChild?.click();
    } else if ((inSearch || list.rows.contains(event.target)) && (event.key === "ArrowDown" || event.key === "ArrowUp")) {
      event.preventDefault();
      if (event.key === "ArrowUp") (inSearch ? search : event.target.previousSibling ?? search).focus();
      else (inSearch ? list.rows.firstChild : event.target.nextSibling)?.focus();
    }
  };
  const split = h("div.split",
    h("section.card.finder", { oninput: changed, onkeydown: keys, "aria-label": "Find a tool" },
      h("div.filters", h("div.search", icon("search"), search, h("kbd", "/")), service, kind), list.nodes),
    detail);
  update(params);
  return { update, node: h("div.page.fitted", pageHead("Tools", "What you may call, as agents with your identity see it."), split) };
}
