// Complex symbols as dots on a square.

import { h, svg } from "../dom.js";
import { plot } from "./frame.js";

const REACH = 1.75; // symbols have unit mean power
const AXIS = { range: [-REACH, REACH], ticks: [-1, 0, 1] };

/** Both are { real, imag }. Symbols beyond the square are left out, and counted under it. */
export function constellationPlot(symbols, alphabet) {
  const pairs = ({ real, imag }) => real.map((value, index) => [value, imag[index]]);
  const inside = pairs(symbols).filter((pair) => pair.every((value) => Math.abs(value) <= REACH));
  const frame = plot({
    x: { text: "In-phase", ...AXIS },
    y: { text: "Quadrature", ...AXIS },
    height: 300,
    description: "Constellation",
    draw: ({ toX, toY }) => [
      svg("g.symbols", inside.map(([x, y]) => svg("circle", { cx: toX(x), cy: toY(y), r: 1.5 }))),
      svg("path.alphabet", { d: pairs(alphabet).map(([x, y]) => `M${toX(x) - 3},${toY(y)}h6m-3,-3v6`).join("") }),
    ],
  });
  const outside = symbols.real.length - inside.length;
  return h("figure.square", frame, outside > 0 && h("figcaption.legend", `Outside the square: ${outside} of ${symbols.real.length}`));
}
