// What can be done with a dataset or a model, going by the inputs that each kind of job takes.

import { storedFormat } from "./forms/controls.js";
import { jobKinds, kindTitle } from "./kinds.js";
import { newJobUrl } from "./links.js";
import { buttonLink } from "./ui/blocks.js";

const takesModel = ({ properties }) => properties.model && storedFormat(properties.model) === "model";
export const testsModels = (schema) => Boolean(schema.properties.estimators || takesModel(schema));
export const estimatesChannels = (model) => Boolean(model.methods);
/** Whether paths can be extracted from a dataset: it has taps or subcarriers. */
export const hasDelayAxis = ({ kind, shape }) =>
  kind === "responses" || (kind === "channels" && shape.length > 2);

export function stepsFromDataset(dataset) {
  if (dataset.kind === "paths" && dataset.snapshots === 0) return [];
  return steps((schema) => {
    // Responses may also go with paths, as an input that is not required.
    const names = dataset.kind === "responses" ? Object.keys(schema.properties) : schema.required;
    const formats = [
      `dataset:${dataset.kind}`,
      ...(hasDelayAxis(dataset) ? ["dataset:channels,responses"] : []),
    ];
    const field = names?.find((name) => formats.includes(storedFormat(schema.properties[name])));
    return field && { [field]: (testsModels(schema) && dataset.test_dataset) || dataset.name };
  });
}

export function stepsFromModel(model) {
  return steps((schema) => {
    if (!estimatesChannels(model) || !testsModels(schema)) return undefined;
    return takesModel(schema) ? { model: model.ref } : { estimators: comparison(model, model.ref) };
  });
}

/** A sweep's estimators: the model beside its best linear baselines and least squares. */
export function comparison(model, ref = model?.name) {
  if (!model) return [{ method: "omp" }, { method: "ls" }];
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
