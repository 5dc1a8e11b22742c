// The user's own accounts and secrets at services.
import { get, post } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { poll, sync } from "../lib/live.js";
import { badge, code, empty, notice, pageHead } from "../lib/widgets.js";

const states = {
  connected: ["dot.good", "connected"],
  missing: ["dot", "not connected"],
  expired: ["dot.warn", "connect again"],
  unused: ["dot", "not in use"],
};

function connectionCard(row, changed) {
  const problem = h("div.slot");
  const path = encodeURIComponent(row.service);
  const scheme = new URLSearchParams({ scheme: row.scheme });
  const disconnect = async () => {
    try {
      await post(`console/connections/${path}/disconnect?${scheme}`, "{}");
      await changed();
    } catch (error) {
      fill(problem, notice("bad", error.message));
    }
  };
  const connect = () => location.assign(`connect/${path}?${scheme}`);
  const kind = row.oauth ? "Your own account" : ["Your own secret", row.scheme && [" ", code(row.scheme)]];
  return h("article.card.connection",
    h("header", h("h2", row.service), h("span", { role: "status" }, badge(...states[row.status]))),
    h("div.stack.body", h("p.muted", kind, row.since && `, since ${new Date(row.since).toLocaleDateString()}`), problem,
      h("fieldset.actions",
        row.status !== "missing" && h("button.deny", { onclick: disconnect }, "Disconnect"),
        row.status !== "unused" && h(row.status === "connected" ? "button" : "button.primary", { onclick: connect }, row.status === "connected" ? "Replace" : "Connect"))));
}

export function connectionsPage({ session, signal }) {
  const list = h("div.stack", h("p.loading", "Loading…"));
  const load = async (attempt) => {
    const { connections } = await get("console/connections", attempt);
    if (connections.length > 0) return sync(list, connections, (row) => connectionCard(row, load));
    fill(list,
      h("div.card", empty("connections", "No service takes an account of yours", "One does when its ", code("auth"), " has ", code("type: oauth"), " or ", code("per_user: true"), ".")));
  };
  if (session.user) poll(signal, 3000, load);
  else fill(list, h("div.card", empty("connections", "Connections need sign-in", "An account belongs to a user. Turn sign-in on under ", code("gateway.auth"), ".")));
  return { node: h("div.page.narrow", pageHead("Connections", "Your calls to these services act as you."), list) };
}
