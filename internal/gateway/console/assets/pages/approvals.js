// Calls that wait for a person.
import { get, post } from "../lib/api.js";
import { fill, h, reveal } from "../lib/dom.js";
import { clock } from "../lib/format.js";
import { highlight, withDefaults } from "../lib/json.js";
import { poll } from "../lib/live.js";
import { badge, code, empty, notice, pageHead, toolName } from "../lib/widgets.js";
import { lockSection } from "./lock.js";

/** Shows all of a value, in a box that scrolls so that the buttons stay in reach. */
const box = (title, content) => [h("h3", title), h("pre.exact", { tabindex: 0 }, content)];

function previewOf(preview) {
  const laid = ["Run with ", code(JSON.stringify(preview.arguments)), " over these arguments."];
  if (preview.failed) return [h("h3", "Preview"), notice("bad", "The preview failed. ", laid), h("pre", { tabindex: 0 }, preview.text)];
  return [box("Preview", reveal(preview.text || "(no text)")), h("p.help", laid, preview.truncated && " Only its start is shown.")];
}

/** Is the tone and the words for how far a request has come. */
function stateOf({ status, withdrawn, decided_by: by }) {
  if (withdrawn) return ["", by ? `withdrawn by ${by}` : "withdrawn, as its job was cancelled or a user was disabled"];
  if (status === "expired") return ["", by ? `expired unused, after ${by} approved it` : "expired"];
  return { approved: ["good", `approved by ${by}`], denied: ["bad", `denied by ${by}`] }[status] ?? ["warn", status];
}

function requestCard(request, session) {
  const own = request.user === session.user;
  const state = h("span", { role: "status" });
  const problem = h("div.slot");
  const reason = h("input", { placeholder: "Reason (optional)", "aria-label": "Reason", maxlength: 1000, autocomplete: "off" });
  const path = `approvals/${encodeURIComponent(request.id)}`;
  let shown, deciding = false;
  /** A request is open while it is listed: pending, or approved and not yet used. */
  const show = (now, open) => {
    const [tone, words] = stateOf(now), unused = open && now.status === "approved";
    const label = unused ? `${words}, not used yet` : words;
    // A list that was on its way during a decision is out of date.
    if (deciding || label === shown || (shown && now.status === "pending")) return;
    fill(state, badge(`dot.${tone}`, (shown = label)));
    fill(deny, own ? "Withdraw" : unused ? "Revoke" : "Deny");
    fill(problem, now.reason && h("p", "Reason: ", now.reason));
    [controls.disabled, approve.disabled] = [!open, unused];
    node.classList.toggle("settled", !open);
  };
  const decide = (verb) => async () => {
    controls.disabled = deciding = true;
    try {
      const answer = await post(`${path}/${verb}`, JSON.stringify({ reason: reason.value }));
      deciding = false;
      show(answer, false);
    } catch (error) {
      fill(problem, notice("bad", error.message));
      controls.disabled = deciding = false;
    }
    node.focus();
  };
  const gone = async (signal) => {
    if (node.classList.contains("settled")) return;
    try {
      show(await get(path, signal), false);
    } catch (error) {
      if (error.status !== 404) throw error;
      show({ status: "no longer yours to decide" }, false);
    }
  };
  const deny = h("button.deny", { onclick: decide("deny") });
  const approve = h("button.primary.approve", { onclick: decide("approve") }, "Approve");
  const controls = h("fieldset.actions", reason, deny, !own && approve);
  const values = h("div.stack",
    box("Arguments", withDefaults(request.arguments ?? {}, request.defaults)),
    request.hosts && box(`Hosts (${request.hosts.length})`, request.hosts.map((host) => h("span.host", highlight(JSON.stringify(host)), " "))),
    request.answers && box("Answers sent with the call", withDefaults(request.answers)));
  const longer = h("p.help", { hidden: true }, "There is more than fits: scroll in the box to read it all.");
  const overflows = () => (longer.hidden = [...values.querySelectorAll("pre")].every((pre) => pre.scrollHeight <= pre.clientHeight));
  new ResizeObserver(() => requestAnimationFrame(overflows)).observe(values);
  const fact = (name, value) => h("div", h("dt", name), h("dd", value));
  const node = h("article.card.request", { tabindex: -1 },
    h("header", h("h2", toolName(request), request.method !== "tools/call" && h("span.muted", ` (${request.method})`)), state),
    h("div.stack.body",
      h("dl.facts", fact("Asked by", request.user),
        request.workers && fact("Runs on", request.workers.join(", ").replace(", another gateway", " or another gateway")),
        fact("At", clock(request.created)), fact("Expires", clock(request.expires)),
        fact("Approvers", request.approvers.join(", ")), fact("Rule", request.rule), fact("Id", request.id)),
      values, longer,
      values.querySelector(".unusual") && notice("warn", "The marked characters are invisible or can disguise text. Each is shown by its code, and the tool gets the character itself."),
      request.preview && h("div.stack", previewOf(request.preview)),
      own && h("p.muted", "This is your own call, so someone else must approve it."),
      problem, controls));
  return { node, show, gone };
}

function requestSection(session, signal) {
  if (!session.approvals) {
    return h("div.card", empty("approvals", "Approvals need sign-in", "Set ", code("gateway.auth.tokens: true"), " or ", code("gateway.auth.sso"), ", then give a policy rule ", code("action: approve"), "."));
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
    const listed = new Map(approvals.map((request) => [request.id, request]));
    await Promise.all([...cards].map(([id, card]) => (listed.has(id) ? card.show(listed.get(id), true) : card.gone(attempt))));
  });
  return list;
}

export function approvalsPage({ session, signal }) {
  return {
    node: h("div.page.narrow", pageHead("Approvals", "An approval runs one call, with exactly these arguments."),
      requestSection(session, signal), session.admin && lockSection(signal)),
  };
}
