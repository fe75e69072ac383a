// Numbers, quantities and times as text.

const PREFIXES = {
  s: [
    [1, "s"],
    [1e-3, "ms"],
    [1e-6, "µs"],
    [1e-9, "ns"],
  ],
  Hz: [
    [1e9, "GHz"],
    [1e6, "MHz"],
    [1e3, "kHz"],
    [1, "Hz"],
  ],
  B: [
    [2 ** 30, "GiB"],
    [2 ** 20, "MiB"],
    [2 ** 10, "KiB"],
    [1, "B"],
  ],
};

const withMinus = (text) => text.replace(/^-(?=[0.]*$)/, "").replaceAll("-", "−");

/** Whole numbers in full, others to four digits unless `decimals` is given. */
export function number(value, decimals) {
  const size = Math.abs(value);
  if (decimals === undefined && size && (size < 1e-3 || size >= 1e15))
    return withMinus(Number(value.toPrecision(3)).toExponential());
  const digits =
    decimals !== undefined
      ? { minimumFractionDigits: decimals, maximumFractionDigits: decimals }
      : size >= 1000
        ? { maximumFractionDigits: 0 }
        : { maximumSignificantDigits: 4 };
  return withMinus(value.toLocaleString("en", digits));
}

/** [factor, unit] in which values up to `largest` read best: 3e-7 s is in ns. */
export function scaled(largest, unit) {
  const choices = PREFIXES[unit];
  return choices && largest ? (choices.find(([factor]) => largest >= factor) ?? choices.at(-1)) : [1, unit];
}

export function quantity(value, unit = "") {
  const [factor, shown] = scaled(Math.abs(value), unit);
  const decimals = Number.isInteger(value / factor) ? undefined : { dB: 2, B: 1 }[unit];
  const text = number(value / factor, decimals);
  return [text, shown].join(shown === "°" || !shown ? "" : shown.length > 4 ? " " : "\u00a0");
}

/** Any JSON value. */
export function plain(value, unit) {
  if (value === null || value === undefined || value === "") return "–";
  if (typeof value === "number") return quantity(value, unit);
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (Array.isArray(value)) {
    const items = value.map((item) =>
      typeof item === "object" && item ? `(${plain(item, unit)})` : plain(item, unit),
    );
    return items.join(", ") || "–";
  }
  return typeof value === "object" ? plain(Object.values(value)) : String(value);
}

/** As much of a job's ID as tells it from the others. */
export const shortId = (id) => id.slice(0, 8);

export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const percent = (share, decimals = 0) => `${number(100 * share, decimals)}\u00a0%`;

/** An end that the data leave open is null. */
export function interval([low, high] = []) {
  if (low === null || low === undefined) return high ? `up to ${number(high)}` : "–";
  return high === null ? `${number(low)} or more` : `${number(low)} to ${number(high)}`;
}

/** A power in the square of the data's own unit. */
export const power = (value) => `${number(value)} (${number(10 * Math.log10(value), 1)}\u00a0dB)`;

export function duration(seconds) {
  if (seconds < 59.5) return `${number(Math.max(seconds, 0), seconds < 10 ? 1 : 0)} s`;
  const minutes = Math.floor(Math.round(seconds) / 60);
  return minutes < 60
    ? `${minutes} min ${Math.round(seconds) % 60} s`
    : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

export function moment(iso) {
  const date = new Date(iso);
  const year = date.getFullYear() === new Date().getFullYear() ? undefined : "numeric";
  return date.toLocaleString("en-GB", {
    year,
    month: "short",
    day: "numeric",
    hour: "2-digit",
    minute: "2-digit",
  });
}
