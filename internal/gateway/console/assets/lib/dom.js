// Builds the page. Strings only ever become text nodes.

// Characters that are invisible, look like a space, or reorder their neighbours.
const unusual = /((?:(?![\n\t ])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800]){1,64})/u;
// What ordinary prose has of those: line ends, fixed spaces and the glue of emoji.
const harmless = /^(?:\r|\u00a0|\ufe0f\u200d?|\u200d)$/u;
const endsInEmoji = /[\p{Extended_Pictographic}\p{Emoji_Modifier}]$/u;

const codePoint = (char) => "U+" + char.codePointAt(0).toString(16).toUpperCase().padStart(4, "0");

/** Returns text as nodes, with its unusual characters spelled out: all of them if strict. */
export function reveal(text, strict = false) {
  const fragment = document.createDocumentFragment();
  const parts = text.split(unusual);
  parts.forEach((part, i) => {
    const usual = i % 2 === 0 || (!strict && harmless.test(part) && (part < "\u0100" || endsInEmoji.test(parts[i - 1].slice(-2))));
    const node = usual ? document.createTextNode("") : Object.assign(document.createElement("mark"), { className: "unusual" });
    node.textContent = usual ? part : [...part].map(codePoint).join(" ");
    if (part) fragment.append(node);
  });
  return fragment;
}

/** Replaces a node's children. Arrays are flattened, and false, null and "" left out. */
export function fill(node, ...children) {
  const fragment = document.createDocumentFragment();
  for (const child of children.flat(Infinity)) {
    if (child instanceof Node) fragment.append(child);
    else if (typeof child === "string" || typeof child === "number") fragment.append(reveal(String(child)));
  }
  node.replaceChildren(fragment);
  return node;
}

function build(node, classes, rest) {
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  node.classList.add(...classes.filter(Boolean));
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
  }
  return fill(node, rest);
}

/**
 * Makes an element: h("p.muted", {title}, "text", child). A plain object first
 * is attributes, so pass a stranger's value through text() before it goes there.
 */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElement(tag), classes, rest);
}

/** Is h for SVG. */
export function svg(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, rest);
}

/** Returns a value that should be a string, or "" if it is not one. */
export const text = (value) => (typeof value === "string" ? value : "");

const icons = {
  overview: "M4 4h6v8H4zM14 4h6v4h-6zM14 12h6v8h-6zM4 16h6v4H4z",
  tools: "M12 3l8 4.5v9L12 21l-8-4.5v-9zM4 7.5l8 4.5 8-4.5M12 12v9",
  activity: "M3 12h4l3-8 4 16 3-8h4",
  approvals: "M12 3l8 3v6c0 4-3 7.5-8 9-5-1.5-8-5-8-9V6zM8.5 12l2.5 2.5 4.5-5",
  tokens: "M4 15a4 4 0 108 0 4 4 0 10-8 0M11 12l8-8M16 7l3 3",
  connections: "M9 3v5M15 3v5M6 8h12v4a6 6 0 01-12 0zM12 18v3",
  lock: "M5 11h14v9H5zM8 11V8a4 4 0 018 0v3",
  search: "M4 11a7 7 0 1014 0 7 7 0 10-14 0M16 16l4 4",
  theme: "M4 12a8 8 0 1016 0 8 8 0 10-16 0M12 4v16M12 9l5-3M12 14l7-4M12 19l8-5",
  exit: "M10 4H5v16h5M10 12h10M16 8l4 4-4 4",
};

export const icon = (name) => svg("svg.icon", { viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: icons[name] }));
