// Finds a tool. The gateway searches, and sends a page of the list at a time.
import { get, query } from "../lib/api.js";
import { fill, h, icon } from "../lib/dom.js";
import { count, plural } from "../lib/format.js";
import { poll, sync } from "../lib/live.js";
import { badge, empty, notice, pageHead, toolName } from "../lib/widgets.js";
import { toolDetail } from "./tool.js";

const kinds = [["", "Any kind"], ["read_only", "Read-only"], ["writes", "May write"], ["destructive", "Destructive"]];

const refreshEvery = 2000;

const option = ([value, label]) => h("option", { value }, label);

/** The list, whose rows call open. Only one row is a stop for Tab: arrows reach the rest. */
function toolList(signal, open, loaded) {
  const [rows, tail, tally] = [h("div"), h("div"), h("p.tally", { role: "status" })];
  const scroller = h("div.tool-list", { tabindex: -1 }, rows, tail);
  let filter, tools = [], attempt, loading, chosen;

  const mark = () => {
    const current = tools.findIndex((tool) => tool.service === chosen?.service && tool.task === chosen?.task);
    [...rows.children].forEach((link, i) => Object.assign(link, { ariaCurrent: i === current ? "true" : null, tabIndex: i === Math.max(current, 0) ? 0 : -1 }));
  };
  const row = (tool) => h("button.tool-row", { onclick: (event) => open(tool, event.detail === 0) },
    h("span.title", toolName(tool), tool.read_only && badge("good", "read-only"), tool.destructive && badge("bad", "destructive")),
    h("span.summary", tool.summary ?? "No description"));
  const nearEnd = new IntersectionObserver((seen) => seen.some((s) => s.isIntersecting) && load(tools, tools.length + 1), { root: scroller, rootMargin: "600px" });
  signal.addEventListener("abort", () => nearEnd.disconnect());

  /** Adds pages to the earlier tools, until there are as many as wanted. */
  async function load(earlier, wanted) {
    nearEnd.disconnect();
    attempt?.abort();
    const mine = (loading = AbortSignal.any([signal, (attempt = new AbortController()).signal]));
    try {
      let page, found = earlier;
      do {
        page = await get(`console/tools?${query({ ...filter, offset: found.length })}`, mine);
        found = [...found, ...page.tools];
      } while (page.tools.length > 0 && found.length < Math.min(wanted, page.found));
      sync(rows, (tools = found), row);
      mark();
      const total = page.found === page.all ? plural(page.all, "tool") : `${count(page.found)} of ${plural(page.all, "tool")}`;
      if (tally.textContent !== total) fill(tally, total); // or a screen reader says it again
      fill(tail, page.found === 0 && (page.all === 0
        ? empty("tools", "No tools for you", "No service offers one that policy and the lock let you use.")
        : empty("search", "Nothing matches", "Try other words, or clear the filters.")));
      if (tools.length < page.found) nearEnd.observe(tail.appendChild(h("p.loading", "Loading more…")));
      loaded(page);
    } catch (error) {
      if (!mine.aborted) fill(tail, notice("bad", error.message));
    }
    if (loading === mine) loading = undefined;
  }
  poll(signal, refreshEvery, async () => filter && !loading && load([], tools.length));

  return {
    rows, nodes: [tally, scroller],
    find(wanted) {
      if (JSON.stringify(wanted) === JSON.stringify(filter)) return undefined;
      filter = wanted;
      scroller.scrollTop = 0;
      return load([], 1);
    },
    choose(tool) {
      chosen = tool;
      mark();
    },
  };
}

/** Shows a tool, and says when it changes or goes. It is not replaced unasked, since its form may be in use. */
function watchTool(tool, detail, back, signal) {
  const change = h("div.slot.change-notice");
  let shown;
  const show = (now) => {
    const within = detail.contains(document.activeElement);
    shown = now.def && JSON.stringify(now);
    sync(change, [], () => {});
    fill(detail, back, change, now.def ? toolDetail(now) : empty("search", "This tool cannot be shown", now.gone));
    detail.scrollTop = 0;
    if (within) detail.focus();
  };
  const warning = (now) => notice("warn", now.def
    ? ["This tool has changed. ", h("button.small", { onclick: () => show(now) }, "Show the new version")] : "This tool is no longer offered.");
  fill(detail, back, h("p.loading", "Loading…"));
  poll(signal, refreshEvery, async (attempt) => {
    const now = await get(`console/tool?${query(tool)}`, attempt).catch((error) => (error.status === 404 ? { gone: error.message } : Promise.reject(error)));
    if (shown) sync(change, JSON.stringify(now) === shown ? [] : [now], warning);
    else if (now.def || !detail.querySelector(".empty")) show(now);
  });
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
  const go = (tool, byKeyboard) => {
    location.hash = address(tool);
    if (byKeyboard) detail.focus();
  };
  const list = toolList(signal, go, (page) => offer(page.services, service.value));

  const focusList = () => (list.rows.querySelector("[aria-current]") ?? search).focus();

  function open(tool) {
    const within = detail.contains(document.activeElement);
    opening?.abort();
    split.classList.toggle("open", Boolean(tool));
    if (tool) {
      const back = h("button.small.back", { onclick: () => go() }, "← All tools");
      watchTool(tool, detail, back, AbortSignal.any([signal, (opening = new AbortController()).signal]));
      if (within || !search.checkVisibility()) detail.focus();
    } else {
      if (within) focusList();
      fill(detail, empty("tools", "Choose a tool", "See its schema and guardrails, and try it. Press ", h("kbd", "/"), " to search."));
    }
    list.choose((chosen = tool));
  }
  detail.addEventListener("keydown", (event) => event.key === "Escape" && !event.isComposing && (search.checkVisibility() ? focusList() : go()));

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
