// One job: its progress, and then its figures, tables and files.

import { ApiError, get, path, poll, send } from "../api.js";
import { fill, h } from "../dom.js";
import { counted, moment, percent, plain } from "../format.js";
import { refusalCallout } from "../forms/refusal.js";
import { kindTitle } from "../kinds.js";
import { title } from "../labels.js";
import { datasetUrl, go, jobUrl, modelUrl, newJobUrl, refresh } from "../links.js";
import { stepsFromDataset, stepsFromModel } from "../next-steps.js";
import { jobCalls } from "../snippets.js";
import {
  button,
  buttonLink,
  callout,
  card,
  download,
  facts,
  heading,
  scrolling,
  toast,
} from "../ui/blocks.js";
import { codeCard } from "../ui/code.js";
import { confirmButton } from "../ui/confirm.js";
import { findings } from "../ui/findings.js";
import { fitCard, fitNotes, splitByMeaning } from "../ui/fit-report.js";
import { isActive, jobDuration, jobsTable, jobSubject, stateBadges } from "../ui/listings.js";
import { pathsCard } from "../ui/paths.js";
import { factEntries, resultCallouts, resultCards } from "../ui/result.js";

const LONG_WAIT_MS = 10_000;
const LEADING_FIGURES = ["nmse", "spectral-efficiency", "cluster-tracks", "cluster-power"];

export async function jobPage({ name: id, signal }) {
  const url = path`/v1/jobs/${id}`;
  const job = await get(url, signal);
  const children = () => get(path`/v1/jobs?parent=${id}&limit=1000`, signal).then((page) => page.items);
  const [ownChildren, product] = await Promise.all([children(), productOf(job, signal)]);
  const parts = partsCard(ownChildren, job);
  const state = h("span.row", { role: "status" }, stateBadges(job));
  const progress = isActive(job) && progressCard(job, url);

  if (progress) {
    poll(signal, 500, async () => {
      const now = await get(url, signal);
      if (!isActive(now)) return refresh();
      if (state.textContent !== now.state) fill(state, stateBadges(now));
      progress.update(now);
      parts.update(await children());
    });
  }
  const up = job.parent_id ? ["Parent job", jobUrl(job.parent_id)] : ["Jobs", "#/jobs"];
  const lead = [jobSubject(job), moment(job.created_at), jobDuration(job) && `took ${jobDuration(job)}`]
    .filter(Boolean)
    .join(" · ");
  const [again, remove] =
    progress || job.parent_id
      ? []
      : [buttonLink("Edit and run again", newJobUrl(job.kind, job.spec)), deleteButton(url)];
  return [
    heading(kindTitle(job.kind), {
      up,
      badges: state,
      lead,
      actions: [await nextSteps(product), again, remove],
    }),
    progress,
    job.error &&
      refusalCallout({ message: job.error, fields: Object.keys(job.spec) }, ([name]) =>
        h("strong", title(name)),
      ),
    job.state === "cancelled" && cancellation(ownChildren),
    job.result && outcome(job, product.model, url),
    job.kind === "extract-paths" && product.dataset?.snapshots > 0 && pathsCard(product.dataset, signal),
    parts,
    job.parent_id
      ? card("Spec", {}, facts(factEntries(job.spec, job.deleted)))
      : codeCard("As a call", jobCalls(job.spec), `This job's ID is ${job.id}.`),
  ];
}

function cancellation(children) {
  const done = children.filter((child) => child.state === "succeeded").length;
  return callout(
    "info",
    done
      ? `This job was cancelled, so it has no result of its own. ${done} of its ${counted(children.length, "child job")} had finished: each one's page has its result.`
      : "This job was cancelled, and stored nothing.",
  );
}

function progressCard(job, url) {
  const [bar, status, share] = [h("progress", { "aria-label": "Progress" }), h("span.note"), h("strong")];
  const openedAt = Date.now();
  const cancel = confirmButton("Cancel job", {
    question: "Cancel this job?",
    consequence: "It stops without a result. Any child jobs that have finished keep theirs.",
    look: ".small",
    act: () => send("POST", `${url}/cancel`),
  });
  const update = ({ state, progress, started_at: start }) => {
    if (state === "running") bar.value = progress;
    else bar.removeAttribute("value");
    share.textContent = state === "running" ? percent(progress) : "";
    status.textContent =
      state === "running"
        ? `Running for ${jobDuration({ started_at: start, finished_at: Date.now() })}.`
        : Date.now() - openedAt < LONG_WAIT_MS
          ? "Waiting for a worker."
          : "Still waiting for a worker. If no other job is running, start one with: chanest worker";
  };
  update(job);
  return Object.assign(
    card("Progress", { actions: cancel }, h("div.meter", bar, h("div.row", status, share))),
    { update },
  );
}

/** The child jobs, told apart by the fields in which they differ. */
function partsCard(children, parent) {
  const differs = (name) =>
    children.some((child) => plain(child.spec[name]) !== plain(children[0].spec[name]));
  const subject = ({ spec }) =>
    Object.keys(spec)
      .filter(differs)
      .map((name) => `${title(name).toLowerCase()} ${plain(spec[name])}`)
      .join(", ");
  const table = jobsTable(children, subject);
  const parts = h(
    "details.card.parts",
    { open: parent.state !== "succeeded" },
    h("summary", "Child jobs"),
    table,
  );
  const update = (now) => {
    children = now;
    parts.hidden = now.length === 0;
    table.update(now);
  };
  update(children);
  return Object.assign(parts, { update });
}

/** What the job made, as { model } or { dataset }, while it is stored. */
async function productOf({ spec, result, deleted }, signal) {
  if (!spec.name || !result || deleted.includes(result.model ?? spec.name)) return {};
  try {
    return result.model
      ? { model: await get(path`/v1/models/${result.model}`, signal) }
      : { dataset: await get(path`/v1/datasets/${spec.name}`, signal) };
  } catch (error) {
    if (error instanceof ApiError) return {}; // it has just been deleted
    throw error;
  }
}

/** Links to the likeliest use of what the job made, and to its page. */
async function nextSteps({ model, dataset }) {
  if (model) return [(await stepsFromModel(model))[0], buttonLink("Open the model", modelUrl(model.ref))];
  if (dataset)
    return [(await stepsFromDataset(dataset))[0], buttonLink("Open the dataset", datasetUrl(dataset.name))];
  return null;
}

function outcome(job, model, url) {
  const { result, artifacts, deleted } = job;
  const isFit = job.kind === "fit";
  const summary = facts(factEntries(isFit ? splitByMeaning(result)[1] : result, deleted));
  const rank = (stem) => [...LEADING_FIGURES, stem].indexOf(stem);
  const stems = artifacts.filter((file) => file.endsWith(".png")).map((file) => file.slice(0, -4));
  const figures = stems.sort((a, b) => rank(a) - rank(b)).map((stem) => figure(stem, artifacts, url));
  const files = artifacts.filter((file) => !stems.includes(file.replace(/\.(png|svg)$/, "")));
  const actions = files.map((file) => download(`↓ ${file}`, artifactUrl(url, file), ".small"));
  return [
    findings(job, model),
    resultCallouts(result, model),
    (summary || files.length > 0) && card("Result", { actions }, summary),
    isFit
      ? resultCards(result, { afterPlots: fitCard(result, model), notes: fitNotes(result, model) })
      : resultCards(result, { afterPlots: figures.length > 0 && h("div.figures", figures) }),
  ];
}

const artifactUrl = (url, file) => url + path`/artifacts/${file}`;

function figure(stem, artifacts, url) {
  const formats = ["png", "svg"].filter((suffix) => artifacts.includes(`${stem}.${suffix}`));
  const downloads = formats.map((suffix) =>
    download(suffix.toUpperCase(), artifactUrl(url, `${stem}.${suffix}`), ".small"),
  );
  const image = h("img", { src: artifactUrl(url, `${stem}.png`), alt: `Figure: ${title(stem)}` });
  const resize = () => (zoom.textContent = frame.classList.toggle("whole") ? "Enlarge" : "Show whole");
  const zoom = button("Show whole", resize, ".small.if-narrow");
  const frame = card(title(stem), { actions: [zoom, downloads] }, scrolling(title(stem), image));
  // Room in proportion to the figure's width, so that the type is of one size in all of them.
  image.addEventListener("load", () => frame.style.setProperty("--pixels", image.naturalWidth));
  return frame;
}

function deleteButton(url) {
  return confirmButton("Delete", {
    question: "Delete this job?",
    consequence: "Its figures and files go with it. The datasets and models that it made stay.",
    act: async () => {
      await send("DELETE", url);
      toast("Deleted the job.");
      go("#/jobs");
    },
  });
}
