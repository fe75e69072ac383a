// The generic model, which needs no training and is stored nowhere.

import { all } from "../api.js";
import { newJobUrl } from "../links.js";
import { takesGenericModel } from "../next-steps.js";
import { trialCards } from "../trial/card.js";
import { buttonLink, heading } from "../ui/blocks.js";

export async function genericPage({ query, signal }) {
  const datasets = (await all("/v1/datasets", signal)).filter(takesGenericModel);
  const received = datasets.find((each) => each.kind === "slots");
  return [
    heading("The generic model", {
      up: ["Models", "#/models"],
      lead: "It estimates slots and bands of any array without training, since each slot shows its own delays, Doppler shifts and interference. A model that has learned your site also knows its directions and speeds.",
      actions: received
        ? buttonLink("Learn from received slots", newJobUrl("fit", { dataset: received.name }), true)
        : buttonLink("Upload received slots to learn from", "#/upload?kind=slots"),
    }),
    await trialCards({ route: "/v1/trial" }, datasets, [query.get("dataset")], signal),
  ];
}
