// Offers single sign-on, or asks for a token.
import { forgetToken, get, query, setToken } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { code, logo, notice } from "../lib/widgets.js";

export async function signInPage(signedIn, refusal) {
  const { sso, paste } = await get("console/signin").catch(() => ({ paste: true }));
  const leave = () => {
    forgetToken();
    location.assign(`${sso}?${query({ page: location.hash.slice(1) })}`);
  };
  const refuse = (error) => notice("bad", error.status === 401 ? `Not accepted: ${error.message}` : error.message);
  const problem = h("div", refusal.code === "invalid_token" && refuse(refusal));
  const input = h("input", { id: "token", type: "password", required: true, autocomplete: "off" });
  const submit = async (event) => {
    event.preventDefault();
    const token = input.value.trim().replace(/^bearer\s+/i, "");
    try {
      if (!/^[!-~]+$/.test(token)) throw new Error("A token has no spaces or special characters: copy it again.");
      setToken(token);
      await get("console/session");
      signedIn();
    } catch (error) {
      fill(problem, refuse(error));
      input.select();
    }
  };
  document.title = "Sign in · Toolfab";
  return h("main.gate", h("form.card", { onsubmit: submit },
    h("div.brand", logo(), "Toolfab"),
    h("h1", "Sign in"),
    sso && h("button.primary", { type: "button", onclick: leave }, "Sign in with your company account"),
    paste && h("div.field", h("label", { for: "token" }, "Token"), input,
      h("p.help", "One made with ", code("toolfab token create"), ", or an access token from your identity provider. It is kept only in this tab.")),
    problem,
    paste && h(sso ? "button" : "button.primary", sso ? "Use this token" : "Sign in")));
}
