// Small charts of a series of points. They stretch to fit, so their labels are HTML.
import { h, svg } from "./dom.js";
import { clock } from "./format.js";

const height = 100;

/** Is the least round number that is no less than n, and whose half is round too. */
function ceiling(n) {
  const power = 10 ** Math.floor(Math.log10(n));
  return power * [1, 2, 4, 6, 8, 10].find((step) => step * power >= n);
}

function chart({ points, lines, format, peak, draw, label }) {
  const top = ceiling(peak);
  const y = (value) => height - (value / top) * height;
  const tip = (point) => [clock(point.time), ...lines.map((line) => `${line.name}: ${format(point[line.key])}`)].join("\n");
  return h("figure.chart",
    h("div.axis", [top, top / 2, 0].map((value) => h("span", value ? format(value) : "0"))),
    svg("svg", { viewBox: `0 0 ${points.length} ${height}`, preserveAspectRatio: "none", role: "img", "aria-label": label },
      [0, height / 2, height].map((at) => svg("path.rule", { d: `M0 ${at}H${points.length}` })),
      draw(y),
      points.map((point, x) => svg("rect.hover", { x, width: 1, height }, svg("title", tip(point))))),
    h("figcaption", h("span", clock(points[0].time)), h("span.legend", lines.map((line) => h(`span.${line.tone}`, line.name))), h("span", "now")));
}

/** Stacks the lines, each {key, name, tone}, as bars. */
export function barChart(label, points, lines, format) {
  const sum = (point, upTo) => lines.slice(0, upTo).reduce((total, line) => total + point[line.key], 0);
  const bar = (y, point, x) => lines.map((line, i) =>
    point[line.key] > 0 && svg(`rect.bar.${line.tone}`, { x: x + 0.15, width: 0.7, y: y(sum(point, i + 1)), height: height - y(point[line.key]) }));
  return chart({ label, points, lines, format, peak: Math.max(2, ...points.map((point) => sum(point))), draw: (y) => points.map((point, x) => bar(y, point, x)) });
}

/** Draws the lines, the first on top, with gaps where a value is zero. */
export function lineChart(label, points, lines, format) {
  // Each point is a short dash, so that a lone one shows.
  const path = (y, key) => points.map((point, x) => (point[key] ? `${points[x - 1]?.[key] ? "L" : "M"}${x + 0.2} ${y(point[key])}h0.6` : "")).join("");
  const peak = Math.max(1, ...points.flatMap((point) => lines.map((line) => point[line.key])));
  return chart({ label, points, lines, format, peak, draw: (y) => lines.toReversed().map((line) => svg(`path.line.${line.tone}`, { d: path(y, line.key) })) });
}
