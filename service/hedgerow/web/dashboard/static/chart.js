// Draws a chart that the service has scaled. Places are percentages, so text keeps its size at any width.
// The legend reads out one point: the last, or the one that the pointer or the arrow keys have picked.

import { clock, roundTimes, tickText } from "./clock.js";
import { make } from "./dom.js";

const SIDE = 1000; // of the square that the marks are drawn in, before it is stretched
const across = (place) => `${(100 * place).toFixed(2)}%`;
const down = (height) => across(1 - height);
const nearest = (places, place) =>
  places.reduce((best, it, at) => (Math.abs(it - place) <= Math.abs(places[best] - place) ? at : best), 0);

const isNarrow = () => innerWidth < 640;
const mostTicks = () => (isNarrow() ? 4 : 6);

const axes = new Map(); // of the charts on the screen, by title
let picked = null; // { title, index }

export function chart({ title, axis, levels, series, stacked, zero }, build) {
  axes.set(title, axis);
  const { places, times, captions } = axis;
  const isPicked = picked?.title === title;
  const index = isPicked ? Math.min(picked.index, places.length - 1) : times ? places.length - 1 : null;
  const upright = (style, place) => make("line", { class: style, x1: across(place), x2: across(place), y2: "100%" });
  const level = (style, height) => make("line", { class: style, x2: "100%", y1: down(height), y2: down(height) });
  const marks = series.map(({ style, heights }, at) =>
    make("path", {
      class: `${stacked ? "band" : "curve"} ${style}`,
      d: outline(axis, heights, stacked && (series[at - 1]?.heights ?? places.map(() => 0))),
    }),
  );
  const plot = make(
    "svg",
    { class: "plot", "aria-hidden": "true" },
    levels.map(([height, text]) => [
      level("grid", height),
      make("text", { class: "level", x: -7, y: down(height), dy: 4 }, text),
    ]),
    zero !== null && level("zero", zero),
    make("svg", { viewBox: `0 0 ${SIDE} ${SIDE}`, preserveAspectRatio: "none" }, marks),
    axis.marks.map(([place]) => upright("mark", place)),
    spaced(axis.marks).map(([place, text]) => label("remark", place, { dy: -5 }, text)),
    spaced(ticksOf(axis)).map(([place, ...lines]) => [
      make("line", { class: "tick", x1: across(place), x2: across(place), y1: "100%", y2: "102.5%" }),
      lines.map((text, line) => label(`line-${line}`, place, { y: "100%", dy: 18 + 15 * line }, text)),
    ]),
    isPicked && upright("cursor", places[index]),
  );
  const keys = series.map(({ name, style, texts }) =>
    make(
      "span",
      { class: `key ${stacked ? "" : "line"} ${style}` },
      name.map(build),
      index !== null && [" ", make("b", {}, texts[index])],
    ),
  );
  const hasLongLevels = levels.some(([, text]) => text.length > 5);
  const when = index !== null && [times && `At ${clock(times[index])}, `, captions[index]];
  return make(
    "figure",
    {
      class: `chart${axis.ticks && times ? " two-lines" : ""}${hasLongLevels ? " long-levels" : ""}`,
      tabindex: 0,
      "data-key": title,
      "aria-label": `${title} The left and right arrow keys read out its points.`,
    },
    plot,
    axis.title && make("p", { class: "note axis" }, axis.title),
    make(
      "figcaption",
      { "aria-live": isPicked ? "polite" : "off" },
      make("p", { class: "row legend" }, keys),
      make("p", { class: "note when" }, when),
    ),
  );
}

function label(style, place, attributes, text) {
  const overhang = text.length / (isNarrow() ? 110 : 200); // about how far a centred text would stick out of its panel
  const anchor = place > 1 - overhang ? "end" : "middle";
  return make("text", { class: style, x: across(place), "text-anchor": anchor, ...attributes }, text);
}

/** A path through the heights, in pieces between gaps and breaks. With `floor`, each piece is closed along it. */
function outline({ places, breaks }, heights, floor) {
  const pieces = [];
  heights.forEach((height, at) => {
    if (height === null) return;
    if (!at || heights[at - 1] === null || breaks.includes(at)) pieces.push([]);
    pieces.at(-1).push(at);
  });
  const spots = (piece, of) => piece.map((at) => `${Math.round(SIDE * places[at])},${Math.round(SIDE * (1 - of[at]))}`);
  const drawn = (piece) => [...spots(piece, heights), ...(floor ? spots(piece, floor).reverse() : [])].join(" ");
  return pieces.map((piece) => `M${drawn(piece)}${floor ? "Z" : "h0"}`).join("");
}

/** Each is its place, and then its lines of text. */
function ticksOf({ places, times, ticks }) {
  if (!times) return ticks;
  const [first, last] = [Math.min(...times), Math.max(...times)];
  const text = (time) => tickText(time, last - first);
  if (ticks) return ticks.map((tick) => [...tick, text(times[nearest(places, tick[0])])]);
  return roundTimes(first, last, mostTicks()).map((time) => [(time - first) / (last - first), text(time)]);
}

/** Those whose texts would not run into the one before. One at the right edge lies wholly to its left, so it needs more. */
function spaced(ticks) {
  let used = -1;
  const room = (place) => (place > 0.92 ? 1.3 : 0.95) / mostTicks();
  return ticks.filter(([place]) => place - used >= room(place) && ((used = place), true));
}

/** Let the pointer and the arrow keys pick a point of any chart within `root`. */
export function watchCharts(root, redraw) {
  function pick(figure, choose) {
    const title = figure?.dataset.key;
    const index = figure && choose(axes.get(title).places);
    if (picked?.title === title && picked?.index === index) return;
    picked = figure ? { title, index } : null;
    redraw();
  }
  function point({ target, clientX }) {
    const plot = target.closest(".plot");
    const box = plot?.getBoundingClientRect();
    pick(plot?.closest(".chart"), (places) => nearest(places, (clientX - box.left) / box.width));
  }
  root.addEventListener("pointermove", point);
  root.addEventListener("pointerdown", point);
  root.addEventListener("focusout", ({ target }) => target.matches(".chart") && setTimeout(pick));
  root.addEventListener("keydown", (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity }[event.key];
    if (!step || !event.target.matches(".chart")) return;
    event.preventDefault();
    pick(event.target, ({ length }) => {
      const from = picked?.title === event.target.dataset.key ? picked.index : length - 1;
      return Math.max(0, Math.min(from + step, length - 1));
    });
  });
}
