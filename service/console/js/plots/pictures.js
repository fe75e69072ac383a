// Values as colour: pictures, scatters and angular spectra.

import { fill, h } from "../dom.js";
import { number } from "../format.js";
import { extent, padded, plot } from "./frame.js";
import { linePlot } from "./lines.js";

// From dark violet to yellow, with a lightness that only rises, so that it survives colour blindness.
const STOPS = [
  [36, 18, 72],
  [62, 72, 138],
  [42, 122, 144],
  [38, 168, 132],
  [128, 208, 82],
  [250, 232, 48],
];
// Points lie on the page itself. The weakest stands out from it by 3 to 1, and stronger ones by more.
const POINTS_ON_DARK = [
  [118, 104, 226],
  [58, 160, 200],
  [70, 200, 140],
  [170, 226, 80],
  [250, 236, 70],
];
const POINTS_ON_LIGHT = [
  [52, 164, 112],
  [32, 128, 142],
  [54, 84, 146],
  [62, 38, 112],
  [36, 10, 60],
];
// For phases: it ends in the colour with which it starts.
const CIRCLE = [
  [226, 217, 226],
  [98, 132, 190],
  [48, 20, 56],
  [180, 88, 82],
  [226, 217, 226],
];
const DARK = matchMedia("(prefers-color-scheme: dark)");
const [LEAST_DEPTH_DB, DEPTH_DB] = [15, 30];
const FREQUENCY = { unit: "cycles/element", ticks: [-0.5, -0.25, 0, 0.25, 0.5], range: [-0.5, 0.5] };

function colour(value, [low, high], stops) {
  const place = Math.min(Math.max((value - low) / (high - low), 0), 1) * (stops.length - 1);
  const stop = Math.min(Math.floor(place), stops.length - 2);
  return stops[stop].map((from, channel) =>
    Math.round(from + (stops[stop + 1][channel] - from) * (place - stop)),
  );
}

/** Whole decibels from the peak down to the least value, and far enough that a ripple looks flat. */
export function levels(valuesDb, depthDb = DEPTH_DB) {
  const [least, peak] = extent(valuesDb);
  return [
    Math.min(Math.max(Math.floor(least), Math.ceil(peak) - depthDb), Math.ceil(peak) - LEAST_DEPTH_DB),
    Math.ceil(peak),
  ];
}

/** One pixel for each value. The first row is at the bottom. */
export function picture(rows, range = levels(rows.flat()), stops = STOPS) {
  const image = new ImageData(rows[0].length, rows.length);
  [...rows]
    .reverse()
    .flat()
    .forEach((value, pixel) => image.data.set([...colour(value, range, stops), 255], 4 * pixel));
  const canvas = h("canvas", { width: image.width, height: image.height });
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

/** If the `largest` value lies above the colours' range, the legend says so. */
function withColourBar(frame, text, range, stops, unit = " dB", largest = range[1]) {
  const beyond = Math.round(largest) > range[1] ? ` or more (up to ${number(largest, 0)}${unit})` : "";
  const bar = picture([Array.from({ length: 64 }, (_, index) => index)], [0, 63], stops);
  return h(
    "figure",
    frame,
    h(
      "figcaption.legend",
      h("span", text),
      h("span", number(range[0]) + unit, bar, number(range[1]) + unit + beyond),
    ),
  );
}

/** With `isSharp`, each value is a rectangle of one colour. */
function colourMap(rows, { x, y, height, text, isSharp }, range, stops, unit) {
  const canvas = picture(rows, range, stops);
  canvas.classList.toggle("sharp", Boolean(isSharp));
  const description = `${text} over ${x.text} and ${y.text}`;
  return withColourBar(plot({ x, y, height, description, canvas }), text, range, stops, unit, extent(rows.flat())[1]);
}

/** Unless `look` gives the colours' `range`, that is `depthDb` deep at the most. */
export const heatmap = (rowsDb, look) =>
  colourMap(rowsDb, look, look.range ?? levels(rowsDb.flat(), look.depthDb), STOPS);

export const phaseMap = (rowsDeg, look) => colourMap(rowsDeg, { ...look, text: "Phase" }, [-180, 180], CIRCLE, "°");

/** Later points cover earlier ones. */
export function scatter(xs, ys, powersDb, axes) {
  const place = h("div");
  const show = () =>
    fill(place, points(xs, ys, powersDb, axes, DARK.matches ? POINTS_ON_DARK : POINTS_ON_LIGHT));
  const follow = () => (place.isConnected ? show() : DARK.removeEventListener("change", follow));
  DARK.addEventListener("change", follow);
  return show();
}

function points(xs, ys, powersDb, { x, y, height }, stops) {
  const [canvas, range] = [h("canvas"), levels(powersDb, 50)];
  const draw = ({ toX, toY, box }) => {
    Object.assign(canvas, { width: box.width * devicePixelRatio, height: box.height * devicePixelRatio });
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    xs.forEach((value, index) => {
      pen.fillStyle = `rgb(${colour(powersDb[index], range, stops)})`;
      pen.beginPath();
      pen.arc(toX(value) - box.left, toY(ys[index]) - box.top, xs.length > 2000 ? 1.4 : 2.2, 0, 2 * Math.PI);
      pen.fill();
    });
  };
  const frame = plot({
    x: { range: padded(xs, 0.02), ...x },
    y: { range: padded(ys), ...y },
    height,
    canvas,
    draw,
  });
  return withColourBar(frame, "Path power", range, stops);
}

/** `rowsDb` is (vertical, horizontal). A linear array's is a curve. */
export function spectrumPlot({ vertical, horizontal }, rowsDb, height) {
  const text = "Power over the mean";
  if (vertical.length === 1 || horizontal.length === 1) {
    const series = [{ x: vertical.length === 1 ? horizontal : vertical, y: rowsDb.flat() }];
    return linePlot(series, {
      x: { text: "Spatial frequency", ...FREQUENCY },
      y: { text, unit: "dB" },
      height,
      depth: 50,
    });
  }
  return heatmap(rowsDb, {
    x: { text: "Horizontal", ...FREQUENCY },
    y: { text: "Vertical", ...FREQUENCY },
    height,
    text,
  });
}
