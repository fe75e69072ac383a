// From what the user typed to a JSON value. What is no number goes on as text, for the server to refuse.

const NUMBER = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;
const MAX_RANGE = 1000;

export function typedNumber(text) {
  const value = NUMBER.test(text.replaceAll("−", "-")) ? Number(text.replaceAll("−", "-")) : NaN;
  return Math.abs(value) <= Number.MAX_SAFE_INTEGER ? value : text; // past that, a seed would lose digits
}

/** "-10, 0, 10", "[-10 0 10]", MATLAB's "-10:10:10" or an upload's "0-3". With `isWhole`, no value can have decimals. */
export function typedList(text, isWhole) {
  const bare = text
    .replace(/^[[(]|[\])]$/g, "")
    .replace(/\s*:\s*/g, ":")
    .replace(/(?<=\d)(?:[-–]| [-–] )(?=\d)/g, ":")
    .trim();
  const unclear = bare.split(/,?[\s;]+|:|,$/).find((part) => mayBeOneNumber(part, text, isWhole));
  if (unclear) {
    throw new Error(
      `${unclear} could be one number or several. Write decimals with a point, no thousands marks, and a space between values.`,
    );
  }
  const words = bare.split(/[\s,;]+/).filter(Boolean);
  return words.flatMap((word) => (word.includes(":") ? range(word) : typedNumber(word)));
}

/** Whether the commas in this `part` of `text` could be thousands marks, or a decimal mark. */
function mayBeOneNumber(part, text, isWhole) {
  if (/\d,0\d/.test(part)) return true;
  if (/^\[.*\]$/.test(text) && !/[\s;]/.test(text)) return false; // JSON
  if (/^[+−-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$/.test(part)) return true;
  if (isWhole || text.includes(".") || !/^[+−-]?\d+,\d+(e[+-]?\d+)?$/i.test(part)) return false;
  return !(/,\s/.test(text) && part.endsWith("0")); // in "0,10, 20", commas part the values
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
        .map((line) => typedList(line.trim()))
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
