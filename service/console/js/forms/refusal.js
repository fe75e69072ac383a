// A refusal in the words of the page: fields go by their labels, and jobs by the ID that their list shows.

import { shortId } from "../format.js";
import { title } from "../labels.js";
import { jobUrl } from "../links.js";
import { callout, link } from "../ui/blocks.js";

// Users' own text in quotes, which stays as it is, or a word such as estimators[2].label.
const WORD = /((?<!\w)'[^']*'|\w+(?:\[\d+\]|\.[a-z_]+)*)/;

/** The steps of a field's path: ["estimators", 2, "label"]. */
export const stepsOf = (path) =>
  [...path.matchAll(/\[(\d+)\]|\w+/g)].map(([step, index]) => (index ? Number(index) : step));

/**
 * `error` has the server's `message`, `fields` and `suggestions`. `labelOf(steps)` gives the label of one of the
 * page's fields, as text or an element, and else undefined.
 */
export function refusalCallout({ message, fields = [], suggestions = [] }, labelOf = () => undefined) {
  const named = (path) => {
    const [label, within] = [labelOf(stepsOf(path)), stepsOf(path).slice(1)];
    const words = within.map((step) => (typeof step === "number" ? ` no. ${step + 1}` : `, ${title(step)}`));
    return label ? [label, words] : path;
  };
  const parts = message.replaceAll(": must be ", " must be ").split(WORD);
  const reason = parts.map((part, index) => {
    if (parts[index - 2]?.toLowerCase() === "job" && /^[0-9a-f]{32}$/.test(part))
      return link(shortId(part), jobUrl(part));
    // Within a sentence, a word such as "array" may be meant plainly, and reads the same as its label anyway.
    const isName = /[_.[]/.test(part) || ["", ". ", "; "].includes(parts[index - 1]);
    return isName && fields.includes(part) ? named(part) : part;
  });
  const ways = suggestions.map(({ field, value, note }, index) => [
    index ? ", or " : " Set ",
    named(field),
    value === "true" ? ` ${note}` : ` to ${value} ${note}`,
  ]);
  const blanks = [...new Set(suggestions.map((each) => each.blanks))].filter(Boolean);
  return callout("error", reason, ways, ways.length > 0 && [".", blanks.map((text) => ` ${text}`)]);
}
