// The fields of a job's form, from its schema and from what is stored.

import { all, get, path } from "../api.js";
import {
  comparison,
  dmrsFor,
  estimatesChannels,
  hasDelayAxis,
  hasNoPaths,
  hasSeenNoChannels,
  isFittable,
  testsModels,
} from "../next-steps.js";
import { cards, controlFor, storedFormat } from "./controls.js";
import { estimatorsControl } from "./estimators.js";
import { field, fold, grid } from "./fields.js";
import { nameControl } from "./names.js";

// More folded fields than this are split into groups, and the pilots always have their own. A field joins the
// first group whose pattern fits its name.
const MAX_IN_ONE_FOLD = 14;
const GROUPS = Object.entries({
  Surroundings: /^(scenario|model|line_of_sight|large_cell|street_|building_)|(?<!test|holdout|held_out)_share$/,
  "Band and symbols": /carrier|bandwidth|^symbol|^frequencies|^calibration/,
  "Base station": /^bs_/,
  Terminal: /^ut_/,
  Motion: /_mps$/,
  "Drops and route": /distance|^(sector|snapshot|waypoints|spatial|random_ut|indoor)/,
  Pilots: /^(observed_|dmrs|modulation|interference)/,
});
const PILOT_FIELDS = ["dmrs", "observed_symbols", "observed_subcarriers"];
const MAX_MODELS_WITH_VERSIONS = 20;

/**
 * { fields, content, lacking, naming }. `lacking` is the format of a required input of which none is stored,
 * and `naming` is the `nameControl`, if the job has one.
 */
export async function jobFields(schema, given, signal) {
  const [datasets, models, presets, naming] = await Promise.all([
    all("/v1/datasets", signal),
    modelsByRef(testsModels(schema) || "start_from" in schema.properties, signal),
    schema.properties.preset && get("/v1/presets", signal).then((answer) => answer.items),
    nameControl(schema.properties.kind.const, given.name, signal),
  ]);
  const stored = { model: [...models.keys()] };
  for (const kind of ["channels", "paths", "responses", "pattern"]) {
    stored[`dataset:${kind}`] = datasets
      .filter((dataset) => dataset.kind === kind && !hasNoPaths(dataset))
      .map((dataset) => dataset.name);
  }
  stored["dataset:channels,slots"] = datasets.filter(isFittable).map((dataset) => dataset.name);
  stored["dataset:channels,responses"] = datasets.filter(hasDelayAxis).map((dataset) => dataset.name);
  if (Object.values(schema.properties).some((property) => storedFormat(property) === "model:gbdt")) {
    const trees = (await all("/v1/models", signal)).filter((model) => !estimatesChannels(model));
    stored["model:gbdt"] = trees.map((model) => model.name);
  }
  const settingsOf = (preset) => presets?.find((each) => each.name === preset)?.settings ?? {};
  // A finished job's spec holds all of its preset, which would override another preset.
  const implied = settingsOf(given.preset ?? schema.properties.preset?.default);
  const changes = Object.entries(given).filter(
    ([name, value]) => JSON.stringify(value) !== JSON.stringify(implied[name]),
  );
  const values = { ...suggestions(schema, given, stored, models), ...Object.fromEntries(changes) };
  const isRequired = (name) => schema.required?.includes(name);

  const control = (name, property) => {
    if (name === "estimators") return estimatorsControl(values.estimators, models);
    if (name === "name" && naming) return naming;
    if (name !== "preset")
      return controlFor(property, { value: values[name], isRequired: isRequired(name), stored });
    return cards(
      presets.map((each) => ({ value: each.name, text: each.name, note: each.description })),
      values.preset ?? property.default,
    );
  };
  const fields = Object.entries(schema.properties)
    .filter(([name]) => name !== "kind")
    .map(([name, property]) =>
      field(name, control(name, property), {
        hint: name !== "preset" && property.description,
        isRequired: isRequired(name) && !(name === "name" && naming),
      }),
    );

  const [preset, dataset, dmrs] = ["preset", "dataset", "dmrs"].map(
    (name) => fields.find((each) => each.name === name)?.control,
  );
  const showDefaults = () => {
    const defaults = settingsOf(preset?.read());
    naming?.follow((dataset ?? preset).read());
    for (const each of fields)
      each.control.showDefault?.(defaults[each.name] ?? schema.properties[each.name].default);
  };
  for (const source of [preset, dataset]) source?.element.addEventListener("input", showDefaults);
  showDefaults();
  // A spec with a kind is a whole job's, which may have done without pilots on purpose.
  if (dmrs && !["kind", ...PILOT_FIELDS].some((name) => name in given)) followDataset(dmrs, dataset, datasets);

  const formats = (schema.required ?? []).map((name) => storedFormat(schema.properties[name]));
  const lacking = formats.find((format) => stored[format]?.length === 0);
  return { ...arranged(fields, schema), lacking, naming };
}

/** Keeps the DMRS on for channels of slots and off for others, until the user sets it. */
function followDataset(dmrs, dataset, datasets) {
  const follow = () => {
    const chosen = datasets.find((each) => each.name === dataset.read());
    dmrs.write(chosen && dmrsFor(chosen));
    if (dmrs.read()) dmrs.element.closest("details")?.setAttribute("open", "");
  };
  dataset.element.addEventListener("input", follow);
  dmrs.element.addEventListener("input", () => dataset.element.removeEventListener("input", follow));
  follow();
}

/** The required inputs, what else is required, the other inputs and essential fields, and the rest folded away in groups. */
function arranged(unordered, { properties, required = [] }) {
  const rank = ({ name }) => {
    const isInput = storedFormat(properties[name]) && properties[name].type !== "array";
    return [
      name === "preset",
      isInput && required.includes(name),
      required.includes(name),
      properties[name].essential || isInput,
      name !== "seed",
      true,
    ].findIndex(Boolean);
  };
  const fields = [...unordered].sort((a, b) => rank(a) - rank(b));
  const rest = fields.filter((each) => rank(each) >= 4);
  const groups = GROUPS.filter(([text]) => rest.length > MAX_IN_ONE_FOLD || text === "Pilots");
  const groupOf = ({ name }) => groups.find(([, pattern]) => pattern.test(name))?.[0] ?? "More options";
  const folds = [...GROUPS.map(([text]) => text), "More options"].map((text) =>
    fold(
      text,
      rest.filter((each) => groupOf(each) === text),
    ),
  );
  return { fields, content: [grid(fields.filter((each) => rank(each) < 4)), folds] };
}

/** The likeliest inputs: the newest data to learn from, or a model with the data kept apart for its test. */
function suggestions(schema, given, stored, models) {
  if (!testsModels(schema)) {
    const names = schema.required?.includes("dataset") && stored[storedFormat(schema.properties.dataset)];
    return { dataset: (names || []).find((name) => !name.endsWith("-test")) };
  }
  const candidates = [...models.values()].filter((each) => schema.properties.estimators || !hasSeenNoChannels(each));
  const model =
    models.get(given.model ?? given.estimators?.[0]?.model) ??
    candidates.find((each) => !given.dataset || isOwnData(each, given.dataset));
  return { dataset: model?.test_dataset ?? undefined, model: model?.name, estimators: comparison(model) };
}

const isOwnData = (model, name) =>
  [model.dataset, model.test_dataset].includes(name) && !model.deleted.includes(name);

/** Each channel model under its name, and its versions under their numbers and aliases. */
async function modelsByRef(areNeeded, signal) {
  const newest = areNeeded ? (await all("/v1/models", signal)).filter(estimatesChannels) : [];
  const entries = await Promise.all(
    newest.map(async (model, index) => {
      const hasOlder = model.version > 1 && index < MAX_MODELS_WITH_VERSIONS;
      const versions = hasOlder ? await all(path`/v1/models/${model.name}/versions`, signal) : [model];
      const refs = versions.flatMap((each) =>
        [each.version, ...each.aliases].map((tag) => [`${each.name}@${tag}`, each]),
      );
      return [[model.name, model], ...refs];
    }),
  );
  return new Map(entries.flat());
}
