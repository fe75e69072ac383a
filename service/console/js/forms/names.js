// The name of what an upload or a job makes. One that is suggested is never in use.

import { all } from "../api.js";
import { fill, h } from "../dom.js";
import { controlFor } from "./controls.js";

// By the kind of job: the list that its name joins, and what that name adds to its source's.
const PRODUCTS = new Map(
  Object.entries({
    fit: ["models", ""],
    "fit-gbdt": ["models", ""],
    simulate: ["datasets", ""],
    "extract-paths": ["datasets", "-paths"],
    "path-channels": ["datasets", "-channels"],
  }),
);

/** `wanted`, or else the first of wanted-2, wanted-3, … that is not among the names of `taken`. */
export function unusedName(wanted, taken) {
  const stem =
    wanted
      .replace(/[^\w.-]+/g, "-")
      .replace(/^[.-]+|-+$/g, "")
      .slice(0, 100) || "data";
  let name = stem;
  for (let count = 2; taken.some((each) => each.name === name); count++) name = `${stem}-${count}`;
  return name;
}

/**
 * The control of a job's Name, if that kind's product is known. Left empty, it is named after the source that
 * `follow` was last given. It says when it adds a version to a model, and `confirm` refuses where it has not.
 */
export async function nameControl(kind, value, signal) {
  if (!PRODUCTS.has(kind)) return undefined;
  const [list, suffix] = PRODUCTS.get(kind);
  let taken = await namesInUse(list, signal);
  const isLost = list === "datasets" && taken.some((each) => each.name === value); // a model's adds a version
  const { element, read: typed } = controlFor({ type: "string" }, { value: isLost ? undefined : value });
  const readBack = h("p.hint.read-back", { role: "status" });
  const read = () => typed() ?? (element.placeholder || undefined);
  const formerModel = () => list === "models" && taken.find((each) => each.name === read());
  const announce = () => fill(readBack, formerModel() && newVersionOf(formerModel()));
  element.addEventListener("input", announce);
  announce();
  const follow = (source) => (element.placeholder = source ? unusedName(source + suffix, taken) : "");
  const confirm = async () => {
    if (list !== "models" || formerModel()) return;
    taken = await namesInUse(list, signal);
    if (!formerModel()) return;
    element.value = read();
    announce();
    const message = `Another fit has just taken the name '${read()}'. Change it, or press Start again to add a version.`;
    throw Object.assign(new Error(message), { fields: ["name"] });
  };
  return { element, read, readBack, follow, confirm };
}

/** { name, dataset } of what is stored in `list`, and of what unfinished jobs will add to it. */
async function namesInUse(list, signal) {
  // In the order of a job's life, so that none slips between two listings.
  const queued = await all("/v1/jobs?state=queued", signal);
  const running = await all("/v1/jobs?state=running", signal);
  const coming = [...queued, ...running].filter((job) => PRODUCTS.get(job.kind)?.[0] === list);
  return [...coming.map((job) => job.spec), ...(await all(`/v1/${list}`, signal))];
}

const newVersionOf = ({ name, dataset }) =>
  `This adds a version to ${name}, a model of the dataset ${dataset}. Callers of ${name} will get the new one.`;
