// Shows an MCP result. A link in one is shown, and never followed.
import { fill, h, text } from "../lib/dom.js";
import { highlight, parse } from "../lib/json.js";
import { indent, isJSON } from "../lib/jsontext.js";
import { code, jsonBlock, segments, textBlock } from "../lib/widgets.js";

const maxBlocks = 200;

/** Returns the value that a text spells, if that is JSON. */
function valueOf(content) {
  try {
    return parse(content);
  } catch {
    return undefined;
  }
}

function media(mimeType, data) {
  const kind = /^(image|audio)\/[\w.+-]+$/.exec(text(mimeType))?.[1];
  if (!kind || !text(data)) return undefined;
  const src = `data:${mimeType};base64,${data}`;
  return kind === "image" ? h("img.media", { src, alt: `An image from the tool (${mimeType})` }) : h("audio", { src, controls: true });
}

/** Text that is JSON is shown indented, or as it came. */
function prose(content) {
  if (!/^\s*[[{]/.test(content) || !isJSON(content)) return textBlock(content);
  const view = h("div");
  const show = (original) => fill(view, original ? textBlock(content) : textBlock(indent(content), highlight));
  show(false);
  return h("div.either", segments("Show the text", [[false, "Indented"], [true, "Original"]], show), view);
}

function block(item) {
  switch (item?.type) {
    case "text":
      return prose(text(item.text));
    case "image":
    case "audio":
      return media(item.mimeType, item.data) ?? jsonBlock(item);
    case "resource_link":
      return h("p", "Link to ", code(text(item.uri)), " ", h("span.muted", text(item.description) || text(item.name)));
    case "resource": {
      const resource = item.resource ?? {};
      return [h("p", code(text(resource.uri))), text(resource.text) ? prose(resource.text) : media(resource.mimeType, resource.blob) ?? jsonBlock(resource)];
    }
    default:
      return jsonBlock(item);
  }
}

export function resultView({ content, structuredContent: value }) {
  const blocks = Array.isArray(content) ? content : [];
  // Most tools repeat their structured content as text.
  const repeats = (item) => item?.type === "text" && (item.text === value || JSON.stringify(valueOf(text(item.text))) === JSON.stringify(value));
  const extra = value !== undefined && value !== null && !blocks.some(repeats);
  if (blocks.length === 0 && !extra) return h("p.muted", "The tool returned nothing.");
  return [blocks.slice(0, maxBlocks).map(block), blocks.length > maxBlocks && jsonBlock(blocks.slice(maxBlocks)), extra && jsonBlock(value)];
}
