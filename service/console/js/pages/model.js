// One version of a model: its figures, its components, and its other versions and aliases.

import { all, get, path, send } from "../api.js";
import { fill, h } from "../dom.js";
import { moment, percent, shortId } from "../format.js";
import { title } from "../labels.js";
import { go, jobUrl, modelUrl, refresh } from "../links.js";
import { estimatesChannels, hasSeenNoChannels, stepsFromModel } from "../next-steps.js";
import { picture, spectrumPlot } from "../plots/pictures.js";
import { predictCalls } from "../snippets.js";
import { trialCards } from "../trial/card.js";
import {
  badge,
  button,
  card,
  deferred,
  download,
  facts,
  heading,
  link,
  storedLink,
  toast,
} from "../ui/blocks.js";
import { codeCard } from "../ui/code.js";
import { confirmButton } from "../ui/confirm.js";
import { modelDelaysCard } from "../ui/delays.js";
import { dopplerCard } from "../ui/doppler.js";
import { fitCard, fitNotes, splitByMeaning } from "../ui/fit-report.js";
import { aliasBadges } from "../ui/listings.js";
import { factEntries, resultCallouts, resultCards } from "../ui/result.js";
import { versionsCard } from "../ui/versions.js";

const ERRORS = ["held_out", "held_out_samples", "kept_starting_mixture", "rmse"]; // the report's other tables are on the fit's page

export async function modelPage({ name: ref, signal }) {
  const model = await get(path`/v1/models/${ref}`, signal);
  const url = path`/v1/models/${model.ref}`;
  const versions = await all(path`/v1/models/${model.name}/versions`, signal);
  const remove = confirmButton("Delete", {
    question: `Delete ${model.ref}?`,
    consequence: "This cannot be undone, and calls to this version will fail.",
    look: ".small",
    forced: "Delete anyway",
    act: async (isForced) => {
      await send("DELETE", `${url}?force=${isForced}`);
      toast(`Deleted ${model.ref}.`);
      if (versions.length > 1 && ref === model.name) refresh();
      else go(versions.length > 1 ? modelUrl(model.name) : "#/models");
    },
  });
  const actions = [
    download("Model file", `${url}/file`, ".small"),
    download("Parameters", `${url}/parameters`, ".small"),
    remove,
  ];
  const errors = Object.fromEntries(Object.entries(model.report).filter(([name]) => ERRORS.includes(name)));
  const [design, rest] = estimatesChannels(model) ? splitByMeaning(model) : [null, model];
  let asked;
  const spectra = () => (asked ??= get(`${url}/spectra`, signal));
  const hasDirections = model.antennas > model.polarizations * model.terminal_antennas;
  const fromSpectra = (draw) => deferred(async () => draw(await spectra()));
  const meaning =
    ref === model.ref ? "" : ` The call asks for ${ref}, which is version ${model.version} now.`;
  const trial = async () => {
    const datasets = await Promise.all(["channels", "slots"].map((kind) => all(`${url}/datasets?kind=${kind}`, signal)));
    const own = [model.test_dataset, model.dataset].filter((name) => !model.deleted.includes(name));
    return trialCards({ record: model, route: `${url}/trial`, ref, meaning }, datasets.flat(), own, signal);
  };
  return [
    heading(model.ref, {
      up: ["Models", "#/models"],
      badges: [badge(title(model.kind)), aliasBadges(model)],
      lead: model.description,
      actions: await stepsFromModel(model),
    }),
    resultCallouts(model.report, model),
    card("About this version", { actions }, about(rest)),
    h(
      "div.pair",
      resultCards(errors, { notes: fitNotes(model.report, model) }),
      hasDirections && fromSpectra(componentsCard),
    ),
    h(
      "div.pair",
      model.subcarriers > 1 && fromSpectra((each) => modelDelaysCard(each.delay_profile)),
      (model.symbols > 1 || hasSeenNoChannels(model)) && fromSpectra((each) => dopplerCard(each, model.symbol_interval_s)),
    ),
    estimatesChannels(model)
      ? deferred(trial)
      : codeCard("Predict", predictCalls(ref), [
          "The input is impulse responses, snapshots × taps. ",
          model.job && !model.deleted.includes(model.job) && [
            link("The fit's page", jobUrl(model.job)),
            " has an example to download.",
          ],
          meaning,
        ]),
    design && fitCard({ ...design, ...model.report }, model),
    versionsCard(model, versions),
  ];
}

function about({
  ref,
  name,
  version,
  kind,
  description,
  aliases,
  report,
  job,
  deleted,
  methods,
  created_at: created,
  ...details
}) {
  return facts([
    ...factEntries(details, deleted),
    [job ? "Fitted" : "Uploaded", moment(created)],
    ["By the job", job && storedLink(job, jobUrl, deleted, shortId(job))],
  ]);
}

function componentsCard(spectra) {
  const { count, index, weight, power_db: powersDb } = spectra;
  if (count === 1)
    return card(
      "Angular spectrum",
      { note: "Where the site's power comes from." },
      spectrumPlot(spectra, powersDb[0]),
    );
  const [name, large] = [h("h3"), h("div")];
  const show = (chosen) => {
    buttons.forEach((each, rank) =>
      Object.assign(each, { ariaPressed: rank === chosen, tabIndex: rank === chosen ? 0 : -1 }),
    );
    fill(name, `Component ${index[chosen]} `, h("span.unit", `· weight ${percent(weight[chosen], 1)}`));
    fill(large, spectrumPlot(spectra, powersDb[chosen], 220));
  };
  const buttons = powersDb.map((rowsDb, rank) => {
    const caption = h("span.row", h("span", `#${index[rank]}`), h("span.unit", percent(weight[rank], 1)));
    return button([picture(rowsDb), caption], () => show(rank));
  });
  const onkeydown = (event) => {
    const perRow = buttons.filter((each) => each.offsetTop === buttons[0].offsetTop).length;
    const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -perRow, ArrowDown: perRow }[event.key];
    const next = buttons[buttons.indexOf(event.target) + step];
    if (!next) return;
    event.preventDefault();
    next.click();
    next.focus();
  };
  show(0);
  const which = index.length < count ? `${index.length} of the ${count}` : `all ${count}`;
  const note = `The angular spectra of ${which}, heaviest first.`;
  const gallery = h(
    "div.gallery",
    h(
      "div.components",
      { role: "toolbar", "aria-label": "Components, by the arrow keys", onkeydown },
      buttons,
    ),
  );
  return card("Components", { note }, h("div", name, large), gallery);
}
