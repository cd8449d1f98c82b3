// The charts, as SVG. Their points are a tenant's past regret records, placed by how many labels it had learned from.

import { svg } from "./dom.js";
import { count, number, percent } from "./format.js";

const HEIGHT = 230;
const TOP = 10;
const BOTTOM = HEIGHT - 38;
const LEFT = 58;

const scale = (low, high, from, to) => (value) => from + ((value - low) / (high - low || 1)) * (to - from);
const through = (spots) => spots.map(([x, y]) => `${x.toFixed(1)},${y.toFixed(1)}`).join(" ");

/** About `most` round numbers between two others. */
function ticks(low, high, most, least = 0) {
  const rough = (high - low) / most;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = Math.max(least, power * [1, 2, 5, 10].find((factor) => factor * power >= rough));
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, index) => (first + index) * step);
}

/** Axes around the marks that `draw` makes. Pointing at the chart shows `describe` of the nearest point. */
function frame({ points, title, unit, levels, describe }, draw) {
  const width = innerWidth < 640 ? 340 : 560;
  const right = width - 14;
  const [first, last] = [points[0].rounds, points.at(-1).rounds];
  const x = scale(first, last, LEFT, right);
  const places = points.map((point) => x(point.rounds));
  const between = (index) => ((places[index - 1] ?? LEFT) + (places[index] ?? right)) / 2;
  return svg(
    "svg",
    { class: "chart", viewBox: `0 0 ${width} ${HEIGHT}`, role: "img", "aria-label": title },
    levels.map(([y, text]) => [
      svg("line", { class: "grid", x1: LEFT, x2: right, y1: y, y2: y }),
      svg("text", { x: LEFT - 7, y: y + 4, "text-anchor": "end" }, text),
    ]),
    ticks(first, last, width / 110, 1).map((tick) =>
      svg("text", { x: Math.min(x(tick), width - 30), y: BOTTOM + 16, "text-anchor": "middle" }, count(tick)),
    ),
    svg("text", { x: (LEFT + right) / 2, y: HEIGHT - 4, "text-anchor": "middle" }, `${unit} so far →`),
    svg("g", {}, draw(places, right)),
    points.map((point, index) =>
      svg(
        "rect",
        { class: "probe", x: between(index), width: between(index + 1) - between(index), y: TOP, height: BOTTOM - TOP },
        svg("title", {}, [`After ${count(point.rounds)} ${unit}`, ...describe(point)].join("\n")),
      ),
    ),
  );
}

/** A bound is often many times the regret. The top of the scale is then squeezed, so that both can be read. */
export function regretChart(points, unit) {
  const values = (field) => points.map((point) => point[field]).filter(Number.isFinite);
  const [regrets, bounds] = [values("regret"), values("bound")];
  const reach = Math.max(0, ...regrets) - Math.min(0, ...regrets) || Math.max(0, ...bounds) || 1;
  const lowest = Math.min(0, ...regrets, ...bounds);
  const knee = Math.max(0, ...regrets) + 0.3 * reach;
  const high = Math.max(knee, ...bounds);
  const squeezed = high - lowest > 3 * (knee - lowest);
  const low = lowest - 0.13 * ((squeezed ? knee : high) - lowest);
  const fold = TOP + 0.28 * (BOTTOM - TOP);
  const below = squeezed ? scale(low, knee, BOTTOM, fold) : scale(low, high, BOTTOM, TOP);
  const y = (value) => (squeezed && value > knee ? scale(knee, high, fold, TOP)(value) : below(value));
  const marked = squeezed ? [...ticks(low, knee, 4), high] : ticks(low, high, 5);
  const levels = marked.map((value) => [y(value), number(value)]);
  const describe = (point) => [`Regret ${number(point.regret)}`, `Bound ${number(point.bound)}`];
  return frame({ points, title: "Regret against its bound", unit, levels, describe }, (places, right) => {
    const line = (field) => {
      const spots = points.flatMap((point, at) =>
        Number.isFinite(point[field]) ? [[places[at], y(point[field])]] : [],
      );
      return svg("polyline", { class: field, points: through(spots) });
    };
    const band = (name, top, bottom) =>
      svg("rect", { class: name, x: LEFT, width: right - LEFT, y: top, height: bottom - top });
    return [
      band("ahead", y(0), BOTTOM),
      squeezed && band("squeezed", TOP, fold),
      squeezed && svg("text", { x: right - 6, y: fold - 6, "text-anchor": "end" }, "scale squeezed above here"),
      svg("text", { class: "good", x: LEFT + 6, y: BOTTOM - 5 }, "below 0: better than the best"),
      svg("line", { class: "zero", x1: LEFT, x2: right, y1: y(0), y2: y(0) }),
      line("bound"),
      line("regret"),
    ];
  });
}

/** Stacked shares. `colours` maps the experts that get a band of their own to a class; the rest share the top one. */
export function weightsChart(points, colours, unit) {
  const y = scale(0, 1, BOTTOM, TOP);
  const weight = (point, name) => (Object.hasOwn(point.weights, name) ? point.weights[name] : 0);
  const levels = [0, 0.5, 1].map((share) => [y(share), percent(share)]);
  const describe = (point) => [...colours.keys()].map((name) => `${percent(weight(point, name))} ${name}`);
  return frame({ points, title: "Each expert’s weight over time", unit, levels, describe }, (places) => {
    let floor = points.map(() => 0);
    const edge = (shares) => shares.map((share, at) => [places[at], y(Math.min(share, 1))]);
    const band = (colour, roof) => {
      const outline = [...edge(roof), ...edge(floor).reverse()];
      floor = roof;
      return svg("polygon", { class: `band ${colour}`, points: through(outline) });
    };
    const bands = [...colours].map(([name, colour]) =>
      band(
        colour,
        points.map((point, at) => floor[at] + weight(point, name)),
      ),
    );
    return [
      bands,
      band(
        "rest",
        points.map(() => 1),
      ),
    ];
  });
}

/** One bar of [share, class] parts, side by side. */
export function bar(...parts) {
  let used = 0;
  const pieces = parts.map(([share, colour]) => {
    const [x, width] = [used, Math.max(0, Math.min(100 * share || 0, 100 - used))];
    used += width;
    return svg("rect", { class: colour, x, width, height: 1 });
  });
  return svg("svg", { class: "bar", viewBox: "0 0 100 1", preserveAspectRatio: "none", "aria-hidden": "true" }, pieces);
}
