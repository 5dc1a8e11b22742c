// A user's own tokens, for programs that cannot open a browser.
import { get, post } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { clock, plural } from "../lib/format.js";
import { card, empty, notice, pageHead, table, textBlock } from "../lib/widgets.js";

const day = 86400;

function span(seconds) {
  const [size, unit] = [[day, "day"], [3600, "hour"], [60, "minute"], [1, "second"]].find(([size]) => seconds % size === 0) ?? [1, "second"];
  return plural(seconds / size, unit);
}

function newTokenForm(longest, create) {
  if (longest === 0) return h("p.muted", "The operator does not let users make tokens.");
  const name = h("input", { id: "token-name", required: true, maxlength: 80, autocomplete: "off" });
  const lives = [day, 7 * day, 30 * day].filter((seconds) => seconds < longest).concat(longest);
  const life = h("select", { id: "token-life" }, lives.map((seconds) => h("option", { value: seconds }, span(seconds))));
  const reach = h("select", { id: "token-reach" }, h("option", { value: "" }, "Call tools"), h("option", { value: "all" }, "Do all that you may, such as approve calls"));
  const submit = (event) => {
    event.preventDefault();
    create({ name: name.value, seconds: Number(life.value), approves: reach.value === "all" });
    name.value = "";
  };
  const field = (label, input, help) => h("div.field", h("label", { for: input.id }, label), input, help && h("p.help", help));
  return h("form.stack", { onsubmit: submit },
    field("Name", name), field("Lasts", life), field("May", reach, "Give an agent only a token that calls tools."),
    h("div.actions", h("button.primary", "Make token")));
}

export function tokensPage({ signal }) {
  const form = h("div"), outcome = h("div.stack");
  const act = async (action) => {
    try {
      await action();
      const { tokens, max_seconds: longest } = await get("console/tokens", signal);
      list.show(tokens);
      if (!form.firstChild) fill(form, newTokenForm(Number(longest), create));
    } catch (error) {
      if (!signal.aborted) outcome.append(notice("bad", error.message));
    }
  };
  const create = (order) => act(async () => {
    fill(outcome);
    const made = await post("console/tokens", JSON.stringify(order));
    fill(outcome, notice("warn", "Copy it now. It is not shown again."), textBlock(made.token));
  });
  const remove = (token) => act(async () => {
    fill(outcome);
    await post(`console/tokens/${encodeURIComponent(token.id)}/delete`);
  });
  const expiry = ({ expires }) => (!expires ? "Never" : new Date(expires) < new Date() ? "Expired" : clock(expires));
  const list = table(["Name", "May", "Made", "Expires", "Last used", ""], (token) => [
    token.name ?? "Made by the operator", token.approves ? "Do all that you may" : "Call tools", clock(token.created), expiry(token),
    token.last_used ? clock(token.last_used) : "Never", h("button.small.deny", { onclick: () => remove(token) }, "Delete"),
  ], () => empty("lock", "No tokens", "Editors need none: they sign in from the URL alone."));
  act(() => {});
  return { node: [pageHead("Tokens", "For scripts and programs that cannot open a browser."), card("Your tokens", "", list.node), card("New token", "", h("div.stack.new-token", form, outcome))] };
}
