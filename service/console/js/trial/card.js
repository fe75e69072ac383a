// Trying a model on one stored channel or received slot, and the call that does the same on the user's own.

import { get } from "../api.js";
import { fill, h } from "../dom.js";
import { refusalPlace } from "../forms/fields.js";
import { jobKinds } from "../kinds.js";
import { newJobUrl } from "../links.js";
import { buttonLink, card, empty, segments } from "../ui/blocks.js";
import { methodNotes } from "../ui/methods.js";
import { ownCallCard } from "./call.js";
import { trialInputs } from "./inputs.js";
import { trialResult } from "./result.js";

const GENERIC_METHODS = ["gmm", "smoother", "ls"];
const PARTS = [
  ["gain_db", "Gain"],
  ["phase_deg", "Phase"],
];

/**
 * `subject` has the model's `record` and the `route` of its trial. For the calls it has the `ref` by which the page
 * was opened and a sentence on its `meaning`. The generic model has only its route. The trial starts with the first
 * of the `preferred` names that is among `datasets`.
 */
export async function trialCards(subject, datasets, preferred, signal) {
  const call = ownCallCard(subject);
  if (!datasets.length) return [card("Try an estimate", {}, nothingToTry(subject.record)), call];
  const names = datasets.map((each) => each.name);
  const { properties } = (await jobKinds()).find((each) => each.kind === "sweep").schema;
  const isWideband = !subject.record || subject.record.kind === "wideband-gmm";
  const first = preferred.find((name) => names.includes(name)) ?? names[0];
  const inputs = trialInputs(datasets, first, isWideband, properties);
  const [refusal, choosers, outcome] = [refusalPlace(inputs.fields), h("div.row"), h("div.stack")];
  const view = { result: null, part: "gain_db", method: undefined, layer: 0 };
  let offered, shownQuery, shownLayers, isBusy;

  const draw = (changes) => fill(outcome, Object.assign(view, changes).result && trialResult(view));
  const offerViews = ({ estimates, layers, axis }) => {
    const methods = estimates.map((each) => each.method).filter((name) => name !== "ls" || axis !== "antenna");
    if (!methods.includes(view.method)) [view.method] = methods;
    const wanted = `${methods} ${layers} ${shownLayers}`;
    if (offered === wanted) return; // so that the keyboard keeps its place
    offered = wanted;
    const ofMethods = methods.map((name) => [name, name]);
    const ofLayers = Array.from({ length: layers }, (_, layer) => [layer, `Layer ${layer}`]);
    const chooseLayer = (layer) => {
      view.layer = layer;
      update();
    };
    fill(
      choosers,
      segments("Method drawn", ofMethods, view.method, (method) => draw({ method })),
      segments("Part drawn", PARTS, view.part, (part) => draw({ part })),
      layers > 1 && segments("Layer drawn", ofLayers, view.layer, chooseLayer),
    );
  };
  const refuse = (error) => {
    refusal.show(error);
    choosers.hidden = true;
    draw({ result: null });
    call.follow();
  };
  /** Asks for what the fields now say, and tells whether that was new. */
  const ask = async () => {
    const values = inputs.read();
    const layers = String([values.dataset, values.dmrs?.ports, inputs.dataset().kind === "slots" && values.row]);
    if (layers !== shownLayers) [shownLayers, view.layer] = [layers, 0];
    const query = asQuery({ ...values, layer: view.layer });
    if (query === shownQuery) return false;
    shownQuery = query;
    const show = (result) => {
      refusal.clear();
      choosers.hidden = false;
      offerViews(result);
      draw({ result });
      call.follow(result, values.snr_db, (file) => `${subject.route}/${file}?${query}`);
    };
    await get(`${subject.route}?${query}`, signal).then(show, refuse);
    return true;
  };
  const update = async () => {
    if (isBusy) return; // one request at a time, however fast the slider moves
    outcome.ariaBusy = isBusy = true;
    try {
      while (!signal.aborted && (await ask()));
    } catch (error) {
      shownQuery = undefined; // a field cannot be read
      refuse(error);
    }
    outcome.ariaBusy = isBusy = false;
  };
  inputs.element.addEventListener("input", update);
  update();
  const note = isWideband
    ? "Sends pilots through one stored channel, adds noise, and estimates the channel with each method. A stored received slot is estimated as it is."
    : "Adds noise to one stored channel, and estimates it with each method.";
  const methods = methodNotes(subject.record?.methods ?? GENERIC_METHODS, {
    isGeneric: !subject.record,
    isKept: subject.record?.report.kept_starting_mixture,
  });
  return [card("Try an estimate", { note }, inputs.element, refusal.element, choosers, outcome, methods), call];
}

function asQuery(values) {
  const text = (value) => (value.constructor === Object ? JSON.stringify(value) : String(value));
  return String(new URLSearchParams(Object.entries(values).map(([name, value]) => [name, text(value)])));
}

function nothingToTry(model) {
  if (!model) {
    const spec = { preset: "sionna-bench", count: 16 };
    return empty(
      "No slots to try it on",
      "It needs a dataset of received slots, or one of channels with subcarriers.",
      buttonLink("Simulate slots", newJobUrl("simulate", spec), true),
      buttonLink("Upload received slots", "#/upload?kind=slots"),
    );
  }
  const band = model.subcarriers === null ? " with subcarriers" : model.subcarriers ? ` of ${model.subcarriers} subcarriers` : "";
  return empty("No channels to try it on", `It needs a dataset of channels${band}, from a ${model.array.replace("x", " × ")} array.`);
}
