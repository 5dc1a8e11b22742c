// Starts the console: sign-in, the frame around every page, and routing.
import { get, onSignedOut, signOut } from "./lib/api.js";
import { fill, h, icon } from "./lib/dom.js";
import { exactNumbers } from "./lib/json.js";
import { onConnection, poll } from "./lib/live.js";
import { logo, notice } from "./lib/widgets.js";
import { activityPage } from "./pages/activity.js";
import { approvalsPage } from "./pages/approvals.js";
import { connectionsPage } from "./pages/connections.js";
import { logsPage } from "./pages/logs.js";
import { overviewPage } from "./pages/overview.js";
import { signInPage } from "./pages/signin.js";
import { tokensPage } from "./pages/tokens.js";
import { toolsPage } from "./pages/tools.js";

// A page takes {session, signal, params} and returns {node, update}. With an
// update, it stays in place when only its params change.
const pages = new Map([
  ["overview", { title: "Overview", open: overviewPage }],
  ["tools", { title: "Tools", open: toolsPage }],
  ["activity", { title: "Activity", open: activityPage }],
  ["approvals", { title: "Approvals", open: approvalsPage }],
  ["connections", { title: "Connections", open: connectionsPage }],
  ["logs", { title: "Log", open: logsPage, unlisted: true }],
]);

function themeButton() {
  const toggle = () => {
    const dark = getComputedStyle(document.documentElement).colorScheme === "dark";
    localStorage.setItem("toolfab.theme", (document.documentElement.dataset.theme = dark ? "light" : "dark"));
  };
  const label = "Switch between light and dark";
  return h("button.quiet.square", { onclick: toggle, title: label, "aria-label": label }, icon("theme"));
}

function account(session) {
  const detail = session.user ? (session.groups ?? []).join(", ") || "no groups" : "sign-in is off";
  return h("div.account",
    h("div.who", h("strong", session.user ?? "This machine"), h("span", { title: detail }, detail)),
    themeButton(),
    session.user && h("button.quiet.square", { onclick: signOut, title: "Sign out", "aria-label": "Sign out" }, icon("exit")));
}

function showWaiting(session, link) {
  const badge = link.appendChild(h("span.count"));
  poll(new AbortController().signal, 3000, async (signal) => {
    const approvals = session.approvals ? (await get("approvals", signal)).approvals.filter(({ status }) => status === "pending").length : 0;
    const held = session.admin ? (await get("console/lock?brief=1", signal)).held : 0;
    fill(badge, approvals + held || "");
  });
}

/** Coming back to a page puts the focus on the link that left it, once that has loaded. */
function refocusLink(main, signal) {
  const href = history.state?.link;
  if (!href) return;
  const look = () => {
    if (document.activeElement === main) [...main.querySelectorAll("a")].find((link) => link.href === href)?.focus();
    if (document.activeElement !== main) watcher.disconnect();
  };
  const watcher = new MutationObserver(look);
  watcher.observe(main, { childList: true, subtree: true });
  signal.addEventListener("abort", () => watcher.disconnect());
}

/** The second click of a double click must not act again, nor on a button that has moved under the pointer. */
function dropSecondClick(event) {
  if (event.detail < 2 || !event.target.closest("button.primary, button.deny")) return;
  event.preventDefault();
  event.stopPropagation();
}

function start(session) {
  if (session.cookie) pages.set("tokens", { title: "Tokens", open: tokensPage });
  const main = h("main", { tabindex: -1, onclick: (event) => event.target.closest("a") && history.replaceState({ link: event.target.closest("a").href }, "") });
  const links = new Map([...pages].filter(([, page]) => !page.unlisted).map(([name, page]) => [name, h("a", { href: `#/${name}` }, icon(name), h("span", page.title))]));
  const trouble = h("div.trouble", { role: "status" });
  fill(document.body, h("div.frame",
    h("button.skip", { onclick: () => main.focus() }, "Skip to the page"),
    h("header.side", h("a.brand", { href: "#/overview" }, logo(), "Toolfab"),
      h("nav", { "aria-label": "Pages" }, [...links.values()]),
      h("span.version", `Version ${session.version}`), account(session)),
    main, trouble));
  onConnection((error) => fill(trouble, error && notice("bad", `${error.message} Trying again…`)));
  showWaiting(session, links.get("approvals"));

  let current;
  const route = () => {
    const [path, query] = location.hash.slice(2).split("?");
    const name = pages.has(path) ? path : "overview";
    const params = new URLSearchParams(query);
    if (current?.name === name && current.update) return current.update(params);
    current?.leave.abort();
    const leave = new AbortController();
    current = { name, leave, ...pages.get(name).open({ session, params, signal: leave.signal }) };
    for (const [other, link] of links) link.ariaCurrent = other === name ? "page" : null;
    document.title = `${pages.get(name).title} · Toolfab`;
    fill(main, current.node);
    main.focus();
    scrollTo(0, 0);
    refocusLink(main, leave.signal);
  };
  addEventListener("hashchange", route);
  addEventListener("click", dropSecondClick, { capture: true });
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.matches("input, textarea, select")) return;
    event.preventDefault();
    if (current.name !== "tools") {
      history.pushState(null, "", "#/tools");
      route();
    }
    document.getElementById("search").select();
  });
  route();
}

async function boot() {
  try {
    document.documentElement.dataset.theme = localStorage.getItem("toolfab.theme") ?? "";
    if (!exactNumbers) throw new Error("This browser would round large numbers in arguments and results: update it to use the console.");
    start(await get("console/session"));
    onSignedOut(() => location.reload());
  } catch (error) {
    fill(document.body, error.status === 401 ? await signInPage(boot, error) : h("main.gate", notice("bad", error.message)));
    document.querySelector(".gate :is(button, input)")?.focus();
  }
}

boot();
