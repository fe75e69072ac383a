// From what the user typed to a JSON value. What is no number goes on as text, for the server to refuse.

const NUMBER = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;
const MAX_RANGE = 1000;

export function typedNumber(text) {
  const value = NUMBER.test(text.replaceAll("−", "-")) ? Number(text.replaceAll("−", "-")) : NaN;
  return Math.abs(value) <= Number.MAX_SAFE_INTEGER ? value : text; // past that, a seed would lose digits
}

/** "-10, 0, 10", "[-10 0 10]" or MATLAB's "-10:10:10". */
export function typedList(text) {
  const bare = text
    .replace(/^[[(]|[\])]$/g, "")
    .replace(/\s*:\s*/g, ":")
    .trim();
  const words = bare.split(/[\s,;]+/).filter(Boolean);
  // Commas inside numbers, beside another separator or a leading zero, may be decimal or thousands marks.
  if ((/\d,\d/.test(bare) && /[\s;]/.test(bare)) || /\d,0\d/.test(bare)) {
    throw new Error(
      "a comma between digits is ambiguous here. Write decimals with a point, and no thousands marks.",
    );
  }
  return words.flatMap((word) => (word.includes(":") ? range(word) : typedNumber(word)));
}

function range(word) {
  const parts = word.split(":").map(typedNumber);
  const [first, step, last] = parts.length === 2 ? [parts[0], 1, parts[1]] : parts;
  const count = Math.floor((last - first) / step + 1e-9) + 1;
  if (
    parts.length > 3 ||
    parts.some((part) => typeof part !== "number") ||
    !(count >= 1 && count <= MAX_RANGE)
  ) {
    throw new Error(`write a range as first:step:last, with 1 to ${MAX_RANGE} values.`);
  }
  return Array.from({ length: count }, (_, index) => Number((first + index * step).toFixed(10)));
}

/** One list on each line, or JSON. */
export function typedRows(text) {
  return /^\[\s*[[\]]/.test(text)
    ? typedJson(text)
    : text
        .split("\n")
        .map(typedList)
        .filter((row) => row.length);
}

export function typedJson(text) {
  try {
    return JSON.parse(text);
  } catch {
    throw new Error("this is not valid JSON.");
  }
}

/** The text that reads back as `value`. */
export function asTyped(value) {
  if (value === undefined) return "";
  if (Array.isArray(value) && value.length && value.flat().every((item) => typeof item !== "object")) {
    return value.map(asTyped).join(Array.isArray(value[0]) ? "\n" : ", ");
  }
  if (typeof value === "number" && value >= 1e6 && value % 1e5 === 0)
    return value.toExponential().replace("+", "");
  return typeof value === "object" ? JSON.stringify(value) : String(value);
}
