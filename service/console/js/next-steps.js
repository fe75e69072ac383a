// What can be done with a dataset or a model, going by the inputs that each kind of job takes.

import { get, path } from "./api.js";
import { storedFormat } from "./forms/controls.js";
import { jobKinds, kindTitle } from "./kinds.js";
import { genericUrl, newJobUrl } from "./links.js";
import { buttonLink } from "./ui/blocks.js";

const takesModel = ({ properties }) => properties.model && storedFormat(properties.model) === "model";
export const testsModels = (schema) => Boolean(schema.properties.estimators || takesModel(schema));
export const estimatesChannels = (model) => Boolean(model.methods);
/** Whether paths can be extracted from a dataset: it has taps or subcarriers. */
export const hasDelayAxis = ({ kind, shape }) =>
  kind === "responses" || (kind === "channels" && shape.length > 2);
export const hasNoPaths = ({ kind, snapshots }) => kind === "paths" && snapshots === 0;
export const isFittable = ({ kind }) => kind === "channels" || kind === "slots";
export const takesGenericModel = (dataset) =>
  isFittable(dataset) && dataset.shape.length > 2 && !dataset.subcarrier_indices;
/** Whether a model learned from received slots alone, and so has no band of its own and no held-out channels. */
export const hasSeenNoChannels = (model) => model.subcarriers === null;

/** The fields of the DMRS that suits slots of this size, if NR's does: in symbols 2 and 11, or as near as they allow. */
export function usualPilots(symbols, subcarriers) {
  if (!(symbols > 1 && subcarriers >= 12)) return undefined;
  return symbols > 11 ? {} : { symbols: [symbols > 2 ? 2 : 0] };
}

/** A sweep's `dmrs` for a dataset, where that holds channels of slots. */
export const dmrsFor = ({ shape }) => (shape.length === 4 ? usualPilots(shape[2], shape[3]) : undefined);

export async function stepsFromDataset(dataset) {
  if (hasNoPaths(dataset)) return [];
  const trial = takesGenericModel(dataset) && buttonLink("Try the generic model", genericUrl(dataset.name));
  const jobs = await steps((schema) => {
    // Responses may also go with paths, as an input that is not required.
    const names = dataset.kind === "responses" ? Object.keys(schema.properties) : schema.required;
    const formats = [
      `dataset:${dataset.kind}`,
      ...(hasDelayAxis(dataset) ? ["dataset:channels,responses"] : []),
      ...(isFittable(dataset) ? ["dataset:channels,slots"] : []),
    ];
    const field = names?.find((name) => formats.includes(storedFormat(schema.properties[name])));
    const dmrs = schema.properties.dmrs && dmrsFor(dataset);
    return field && { [field]: (testsModels(schema) && dataset.test_dataset) || dataset.name, dmrs };
  });
  return [...jobs, trial];
}

export async function stepsFromModel(model) {
  if (!estimatesChannels(model)) return [];
  const isFromSlots = hasSeenNoChannels(model);
  const jobs = await steps((schema) => {
    if (!testsModels(schema)) return undefined;
    if (takesModel(schema)) return !isFromSlots && { model: model.ref };
    const dmrs = isFromSlots ? {} : usualPilots(model.symbols, model.subcarriers);
    return { estimators: comparison(model, model.ref), dmrs };
  });
  return [...jobs, model.kind === "wideband-gmm" && (await learningStep(model))];
}

/** A fit that starts from the model, and adds a version to it. It offers the newest received slots that suit. */
async function learningStep({ name, ref }) {
  const [slots] = (await get(path`/v1/models/${ref}/datasets?kind=slots&limit=1`)).items;
  return slots && buttonLink("Go on learning", newJobUrl("fit", { dataset: slots.name, start_from: ref, name }));
}

/** A sweep's estimators: the model beside its best linear baselines and least squares. */
export function comparison(model, ref = model?.name) {
  if (!model) return [{ method: "omp-noise-stopped" }, { method: "ls" }];
  if (hasSeenNoChannels(model)) return [{ model: ref }, ...["generic", "smoother", "ls"].map((method) => ({ method }))];
  const baselines = [model.methods[1], ...model.methods.filter((method) => method === "joint-lmmse")];
  return [{ model: ref }, ...baselines.map((method) => ({ model: ref, method })), { method: "ls" }];
}

async function steps(specFor) {
  const offered = (await jobKinds())
    .map(({ kind, schema }) => [kind, specFor(schema)])
    .filter(([, spec]) => spec);
  return offered.map(([kind, spec], index) =>
    buttonLink(kindTitle(kind), newJobUrl(kind, spec), index === 0),
  );
}
