// Calls that wait for a person.
import { get, post } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { clock } from "../lib/format.js";
import { highlight, pretty } from "../lib/json.js";
import { poll } from "../lib/live.js";
import { badge, code, empty, notice, pageHead, toolName } from "../lib/widgets.js";
import { lockSection } from "./lock.js";

/** Shows all of a value: an approver must not have to look for the rest. */
const exact = (title, value) => [h("h3", title), h("pre.exact", highlight(pretty(value)))];

function requestCard(request, session) {
  const own = request.user === session.user;
  const state = h("span", { role: "status" }, badge("dot.warn", "pending"));
  const problem = h("div.slot");
  const reason = h("input", { placeholder: "Reason (optional)", "aria-label": "Reason", maxlength: 1000, autocomplete: "off" });
  const settle = (tone, label) => {
    controls.disabled = true;
    node.classList.add("settled");
    fill(state, badge(`dot.${tone}`, label));
  };
  const decide = (verb, tone) => async () => {
    controls.disabled = true;
    try {
      const answer = await post(`approvals/${encodeURIComponent(request.id)}/${verb}`, JSON.stringify({ reason: reason.value }));
      settle(tone, answer.status);
      fill(problem);
    } catch (error) {
      fill(problem, notice("bad", error.message));
      controls.disabled = false;
    }
    node.focus();
  };
  const controls = h("fieldset.actions", reason,
    h("button.deny", { onclick: decide("deny", "bad") }, own ? "Withdraw" : "Deny"),
    !own && h("button.primary.approve", { onclick: decide("approve", "good") }, "Approve"));
  const values = h("div.stack", exact("Arguments", request.arguments ?? {}), request.answers && exact("Answers sent with the call", request.answers));
  const fact = (name, value) => h("div", h("dt", name), h("dd", value));
  const node = h("article.card.request", { tabindex: -1 },
    h("header", h("h2", toolName(request), request.method !== "tools/call" && h("span.muted", ` (${request.method})`)), state),
    h("div.stack.body",
      h("dl.facts", fact("Asked by", request.user), fact("At", clock(request.created)), fact("Expires", clock(request.expires)),
        fact("Approvers", request.approvers.join(", ")), fact("Rule", request.rule), fact("Id", request.id)),
      values,
      values.querySelector(".unusual") && notice("warn", "The marked characters are invisible or can disguise text. Each is shown by its code, and the tool gets the character itself."),
      own && h("p.muted", "This is your own call, so someone else must approve it."),
      problem, controls));
  return { node, gone: () => node.classList.contains("settled") || settle("", "no longer pending") };
}

function requestSection(session, signal) {
  if (!session.approvals) {
    return h("div.card", empty("approvals", "Approvals need sign-in", "Set ", code("gateway.auth.tokens: true"), ", then give a policy rule ", code("action: approve"), "."));
  }
  const list = h("div.stack", h("p.loading", "Loading…"));
  // Settled cards stay and new ones go last, so that no button moves under the pointer.
  const cards = new Map();
  poll(signal, 1000, async (attempt) => {
    const { approvals } = await get("approvals", attempt);
    if (cards.size === 0) {
      fill(list, approvals.length === 0 && h("div.card", empty("approvals", "Nothing awaits approval", "Calls that you made or may decide appear here as soon as they are held.")));
    }
    for (const request of approvals.filter(({ id }) => !cards.has(id))) {
      cards.set(request.id, requestCard(request, session));
      list.append(cards.get(request.id).node);
    }
    const pending = new Set(approvals.map(({ id }) => id));
    for (const [id, card] of cards) if (!pending.has(id)) card.gone();
  });
  return list;
}

export function approvalsPage({ session, signal }) {
  return {
    node: h("div.page.narrow", pageHead("Approvals", "An approval runs one call, with exactly these arguments."),
      requestSection(session, signal), session.admin && lockSection(signal)),
  };
}
