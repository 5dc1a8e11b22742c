// Requests to the gateway. Paths are relative, so a proxy may add a prefix.
import { parse } from "./json.js";

// A pasted token lasts as long as the tab, and travels only in a header.
const tokenKey = "toolfab.token";
let signedOut = () => {};

export const setToken = (token) => sessionStorage.setItem(tokenKey, token);
export const hasToken = () => sessionStorage.getItem(tokenKey) !== null;

export const forgetToken = () => sessionStorage.removeItem(tokenKey);

export async function signOut() {
  if (!hasToken()) await post("oauth/logout").catch(() => {}); // the page then shows whether it worked
  forgetToken();
  location.reload();
}

/** Calls back when the gateway stops accepting the token. */
export function onSignedOut(callback) {
  signedOut = callback;
}

/** Returns the JSON answer, or throws an error with a status, a code, a result and the id of its call. */
async function request(path, { headers = {}, ...options }) {
  if (hasToken()) headers.Authorization = `Bearer ${sessionStorage.getItem(tokenKey)}`;
  else headers["Toolfab-Console"] = "1"; // lets the cookie of single sign-on count
  let response, text;
  try {
    response = await fetch(path, { headers, cache: "no-store", redirect: "error", ...options });
    text = await response.text();
  } catch (error) {
    throw options.signal?.aborted ? error : new Error("The gateway cannot be reached.");
  }
  if (response.ok) return parse(text);
  if (response.status === 401) signedOut();
  const body = response.headers.get("Content-Type") === "application/json" ? parse(text) : {};
  const message = body.error_description ?? text.slice(0, 300);
  throw Object.assign(new Error(message || `The gateway answered ${response.status}.`), {
    status: response.status, code: body.error, result: body.result, callId: body.call_id,
  });
}

export const get = (path, signal) => request(path, { signal });

export const post = (path, body, signal, headers) =>
  request(path, { method: "POST", body, signal, headers: { "Content-Type": "application/json", ...headers } });

export const taskPath = (tool) => `api/${encodeURIComponent(tool.service)}/${encodeURIComponent(tool.task)}`;

/** Calls a tool with the text of a JSON object, and returns the whole MCP result. Aborting withdraws a held call. */
export const callTool = (tool, args, signal) =>
  post(taskPath(tool), args, signal, { Accept: "application/vnd.toolfab.result+json", "Toolfab-Attended": "true" });

export const absolute = (path) => new URL(path, location.href).href;

/** Makes a query from the values that are not empty. */
export const query = (values) => String(new URLSearchParams(Object.entries(values).filter(([, value]) => value)));
