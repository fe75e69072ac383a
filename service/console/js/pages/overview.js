// The first page: what to do first, or where things stand.

import { get, poll } from "../api.js";
import { h } from "../dom.js";
import { counted } from "../format.js";
import { genericUrl, modelUrl, newJobUrl, refresh } from "../links.js";
import { buttonLink, card, heading, link } from "../ui/blocks.js";
import { fitCaveats, heldOutRows, isFromSlots, sampleOf } from "../ui/findings.js";
import { datasetsTable, jobsTable, modelSummary, modelsTable } from "../ui/listings.js";
import { measurePlot, nmseCurves } from "../ui/nmse.js";

export async function overviewPage({ signal }) {
  const newest = (what) => get(`/v1/${what}?limit=5`, signal);
  const [datasets, models, jobs] = await Promise.all(["datasets", "models", "jobs"].map(newest));
  const holds = async (kind) => (await get(`/v1/datasets?kind=${kind}&limit=1`, signal)).total > 0;
  const hasData = models.total === 0 && ((await holds("channels")) || (await holds("slots")));
  const jobTable = jobsTable(jobs.items);
  poll(signal, 2000, async () => {
    const now = await newest("jobs");
    const hasNews = now.items.some(
      (job) =>
        job.state === "succeeded" && !jobs.items.some((old) => old.id === job.id && old.state === job.state),
    );
    if (hasNews || (now.total > 0 && jobs.total === 0)) refresh();
    else jobTable.update(now.items);
  });

  const list = (text, { total }, content) =>
    total > 0 &&
    card(text, { actions: link(`All ${text.toLowerCase()}`, `#/${text.toLowerCase()}`) }, content);
  const isNew = datasets.total + models.total === 0;
  return [
    isNew
      ? heading("Learn your site, then estimate its channels", {
          lead: "chanest fits a Gaussian mixture to channels or received slots from your site, and turns noisy observations into estimates.",
        })
      : heading("Overview", {
          lead: [
            counted(datasets.total, "dataset"),
            counted(models.total, "model"),
            counted(jobs.total, "job"),
          ].join(" · "),
          actions: [buttonLink("New job", "#/new", true), buttonLink("Upload a file", "#/upload")],
        }),
    models.total === 0 && firstSteps(hasData),
    models.total === 0 &&
      h("p.note", "Slots can be estimated without any training: ", link("try the generic model", genericUrl()), "."),
    isNew &&
      h(
        "p.note",
        "Have paths from a channel sounder or a ray tracer? ",
        link("Upload them", "#/upload?kind=paths"),
        " to track their clusters.",
      ),
    h(
      "div.pair",
      newestModel(models.items),
      h(
        "div.stack",
        list("Models", models, modelsTable(models.items, { isBrief: true })),
        list("Datasets", datasets, datasetsTable(datasets.items, { isBrief: true })),
      ),
    ),
    list("Jobs", jobs, jobTable),
  ];
}

function firstSteps(hasData) {
  const steps = [
    [
      "Bring channels or slots",
      "Upload measured or ray-traced channels, or received slots with their pilots, from MATLAB or NumPy. With none at hand, simulate a site.",
      [buttonLink("Upload a file", "#/upload", !hasData), buttonLink("Simulate", newJobUrl("simulate"))],
    ],
    [
      "Fit a model",
      "The fit chooses its own settings, and reports its error on data that it has not seen.",
      hasData && buttonLink("Fit a model", newJobUrl("fit"), true),
    ],
    [
      "Estimate and compare",
      "Send noisy observations from curl, Python or MATLAB, and sweep the model against the baselines.",
    ],
  ];
  const current = hasData ? 1 : 0;
  return h(
    "ol.steps",
    steps.map(([text, advice, actions], index) =>
      h(
        index < current ? "li.card.done" : "li.card",
        { "aria-current": index === current && "step" },
        h("span.mark", index < current ? "✓" : index + 1),
        h("h2", text),
        h("p", advice),
        h("div.row", actions),
      ),
    ),
  );
}

function newestModel(models) {
  const model = models.find((each) => !isFromSlots(each.report) && nmseCurves(heldOutRows(each.report)));
  if (!model) return null;
  const about = {
    note: `${modelSummary(model)}, on ${sampleOf(model.report, model)}s of ${model.dataset}.`,
    actions: link("Open", modelUrl(model.ref)),
  };
  const plot = measurePlot(nmseCurves(model.report.held_out), "nmse_db", 320);
  return card(`Held-out NMSE of ${model.ref}`, about, fitCaveats(model.report, model), plot);
}
