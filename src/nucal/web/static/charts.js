// The progress view's drawings.

import { breakable, el, fill, rounded, svg, whole } from "./dom.js";

const [HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [200, 48, 18, 12, 40];
// Okabe and Ito's colours, which most colour-blind readers can tell apart, and three more.
const COLOURS = ["#2b8cd6", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56c8e9", "#8a63d2", "#b3b324", "#96603a", "#ef4f6b"];
const OTHERS = "#8b95a1";
const [MOST_BARS, FIRST_BARS] = [20, 12]; // A longer list shows only its first bars until it is asked for all.

/** Return round numbers that span the values. */
function ticks(values, leastStep) {
  const [low, high] = [values.reduce((a, b) => Math.min(a, b)), values.reduce((a, b) => Math.max(a, b))];
  const rough = Math.max((high - low || Math.abs(high) || 1) / 5, leastStep);
  const step = [1, 2, 5, 10].map((factor) => factor * 10 ** Math.floor(Math.log10(rough))).find((size) => size >= rough);
  const first = Math.floor(low / step + 1e-9) - (low === high && low > 0); // A flat line at 100% stays on top.
  return Array.from({ length: Math.max(Math.ceil(high / step - 1e-9) - first, 1) + 1 }, (_, place) => (first + place) * step);
}

function outline({ points, band = [] }) {
  const edge = (end) => band.map((interval, place) => [points[place][0], interval[end]]);
  return [...edge(0), ...edge(1).reverse()];
}

/** `lines` are {kind, name, points}, with a `band` of intervals if they have them. */
export function lineChart({ lines, across, describe, format = rounded, leastStep = 0 }) {
  const width = Math.min(520, innerWidth - 60);
  const points = lines.flatMap((line) => [...line.points, ...outline(line)]);
  const [xs, ys] = [ticks([0, ...points.map(([x]) => x)], 1), ticks(points.map(([, y]) => y), leastStep)];
  const x = (value) => LEFT + ((width - LEFT - RIGHT) * value) / xs.at(-1);
  const y = (value) => TOP + ((HEIGHT - TOP - BOTTOM) * (ys.at(-1) - value)) / (ys.at(-1) - ys[0]);
  const placed = (pairs) => pairs.map(([a, b]) => `${x(a)},${y(b)}`).join(" ");
  const drawing = svg("svg.chart", { viewBox: `0 0 ${width} ${HEIGHT}`, role: "img", "aria-label": describe },
    ys.map((tick) => [svg("path.grid", { d: `M${LEFT} ${y(tick)}H${width - RIGHT}` }), svg("text", { x: LEFT - 8, y: y(tick) + 4, "text-anchor": "end" }, format(tick))]),
    xs.map((tick) => svg("text", { x: x(tick), y: HEIGHT - BOTTOM + 17, "text-anchor": "middle" }, whole(tick))),
    svg("text", { x: (width + LEFT) / 2, y: HEIGHT - 4, "text-anchor": "middle" }, across),
    lines.map((line) => svg("polygon.band", { points: placed(outline(line)) })),
    lines.map(({ kind, points }) => [
      svg(`polyline.${kind}`, { points: placed(points) }),
      kind === "measured" && points.length < 12 && points.map(([a, b]) => svg("circle.dot", { cx: x(a), cy: y(b), r: 3.5 })),
    ]));
  return [drawing, el("p.legend", lines.map(({ kind, name }) => el(`span.${kind}`, name)))];
}

/** Return a colour for each of the commonest classes. */
export function coloursOf(classes) {
  const commonest = classes.length > COLOURS.length ? classes.toSorted((a, b) => b.count - a.count) : classes;
  return new Map(commonest.slice(0, COLOURS.length).map(({ name }, place) => [name, COLOURS[place]]));
}

/** `rows` are {name, value, words}, with a `colour` or an `interval` and its `range` in words if they have one. */
export function barList(rows) {
  const ends = rows.flatMap(({ value, interval }) => [value, ...(interval ?? [])]);
  const least = Math.min(0, ...ends);
  const along = (value) => (value - least) / (Math.max(0, ...ends) - least || 1);
  const bar = ({ name, value, words, colour, interval, range }) => [
    el("bdi", breakable(name)),
    el("span.track", { "--colour": colour, "--from": along(Math.min(value, 0)), "--to": along(Math.max(value, 0)) }, interval && el("span.whisker", { "--low": along(interval[0]), "--high": along(interval[1]) })),
    el("span.amount", words, range && el("span.range", range)),
  ];
  const list = el("div.bar-list");
  const all = el("button.more", { onclick: () => fill(list, rows.map(bar)) }, `Show all ${whole(rows.length)}`);
  return fill(list, rows.length > MOST_BARS ? [rows.slice(0, FIRST_BARS).map(bar), all] : rows.map(bar));
}

/** Draw each row as a dot, coloured by its class in `colours`, or if that is null by its value's rank. */
export function poolMap({ points, rows, values, isLabelled }, colours, onOpen) {
  const [width, height, margin] = [520, 340, 10];
  const spans = [0, 1].map((axis) => points.reduce(([low, high], point) => [Math.min(low, point[axis]), Math.max(high, point[axis])], [Infinity, -Infinity]));
  const at = (point, axis) => margin + (([width, height][axis] - 2 * margin) * (point[axis] - spans[axis][0])) / (spans[axis][1] - spans[axis][0] || 1);
  const ranks = new Map(colours ? [] : values.toSorted((a, b) => a - b).map((value, place) => [value, place / values.length]));
  const colour = (value) => (value === null ? OTHERS : colours ? (colours.get(value) ?? OTHERS) : `color-mix(in oklab, ${COLOURS[1]} ${Math.round(100 * ranks.get(value))}%, ${COLOURS[0]})`);
  const dots = (labelled) => points.map((point, place) =>
    isLabelled[place] === labelled && svg(labelled ? "circle.known" : "circle", { cx: at(point, 0), cy: height - at(point, 1), r: labelled ? 3.8 : 2.2, "--colour": colour(values[place]), "data-row": rows[place] },
      svg("title", `Row ${rows[place]}${labelled && values[place] !== null ? `: ${values[place]}` : ""}`)));
  const onclick = ({ target }) => target.dataset.row && onOpen(target.dataset.row);
  return svg("svg.map", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": "A map of the pool, with the labelled rows marked", onclick }, dots(false), dots(true));
}
