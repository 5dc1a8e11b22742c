// What one service has printed, on each of its workers.
import { get, query } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { poll } from "../lib/live.js";
import { card, code, copyButton, notice, pageHead } from "../lib/widgets.js";

// The box stays in place as lines come, and scrolls only if it was at its end.
function workerLog(worker) {
  let text;
  const [box, note] = [h("pre", { tabindex: 0 }), h("div")];
  const show = (log) => {
    fill(note, log.error ? notice("bad", log.error) : log.skipped && h("p.muted", "Earlier lines are left out."));
    if (log.text === text || log.error || box.contains(getSelection().anchorNode) && !getSelection().isCollapsed) return;
    const atEnd = box.scrollHeight - box.scrollTop - box.clientHeight < 8;
    fill(box, (text = log.text) || "It has printed nothing.");
    if (atEnd) box.scrollTop = box.scrollHeight;
  };
  return { show, node: card(worker || "This process", null, note, h("div.block", box, copyButton("Copy", () => text))) };
}

export function logsPage({ params, signal }) {
  const service = params.get("service") ?? "";
  const [trouble, list] = [h("div.slot"), h("div.slot")];
  const shown = new Map();
  poll(signal, 2000, async (attempt) => {
    const { logs, refusal } = await get(`console/logs?${query({ service })}`, attempt).catch((error) => {
      if (error.status !== 403 && error.status !== 404) throw error;
      return { logs: [], refusal: error.message };
    });
    fill(trouble, refusal && notice("bad", refusal));
    for (const log of logs) {
      if (!shown.has(log.worker)) list.append(shown.set(log.worker, workerLog(log.worker)).get(log.worker).node);
      shown.get(log.worker).show(log);
    }
  });
  return {
    node: h("div.page",
      pageHead(`Log of ${service}`, ["The end of its stderr, redacted. ", code(`toolfab logs ${service} --follow`), " shows the same."]),
      trouble, list),
  };
}
