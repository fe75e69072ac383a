// The lists of datasets, models and jobs.

import { get, poll } from "../api.js";
import { h } from "../dom.js";
import { number } from "../format.js";
import { genericUrl, newJobUrl, refresh } from "../links.js";
import { buttonLink, empty, heading } from "../ui/blocks.js";
import { datasetsTable, isActive, jobsTable, modelsTable } from "../ui/listings.js";

const PAGE_SIZE = 50;

export async function datasetsPage({ query, signal }) {
  const { items, pager } = await listing("datasets", query, signal);
  const actions = () => [
    buttonLink("Upload a file", "#/upload", true),
    buttonLink("Simulate channels", newJobUrl("simulate")),
  ];
  return [
    heading("Datasets", {
      lead: "Channels, received slots, path sets and impulse responses.",
      actions: items.length > 0 && actions(),
    }),
    h(
      "section.card.listing",
      items.length
        ? datasetsTable(items)
        : empty("No datasets yet", "Upload channels or paths from your site, or simulate some.", actions()),
    ),
    pager,
  ];
}

export async function modelsPage({ query, signal }) {
  const { items, pager } = await listing("models", query, signal);
  const action = () => [
    buttonLink("Fit a model", newJobUrl("fit"), true),
    buttonLink("Upload a model", "#/upload-model"),
    buttonLink("Try the generic model", genericUrl()),
  ];
  return [
    heading("Models", {
      lead: "What was learned from your datasets. Each NMSE is on data held out of the model's own dataset.",
      actions: items.length > 0 && action(),
    }),
    h(
      "section.card.listing",
      items.length
        ? modelsTable(items)
        : empty("No models yet", "A model learns a site from its channels or from received slots. The generic model needs neither.", action()),
    ),
    pager,
  ];
}

export async function jobsPage({ query, signal }) {
  let { items, pager, url } = await listing("jobs", query, signal);
  const action = () => buttonLink("New job", "#/new", true);
  const table = items.length > 0 && jobsTable(items);
  poll(signal, items.some(isActive) ? 1000 : 3000, async () => {
    ({ items } = await get(url, signal));
    if (table && items.length) table.update(items);
    else if (table || items.length) refresh();
  });
  return [
    heading("Jobs", {
      lead: "Fits, sweeps, simulations and tracking, newest first.",
      actions: table && action(),
    }),
    h(
      "section.card.listing",
      table || empty("No jobs yet", "Whatever takes longer than an estimate runs as a job.", action()),
    ),
    pager,
  ];
}

async function listing(what, query, signal) {
  const offset = Math.max(Number.parseInt(query.get("offset")) || 0, 0);
  const url = `/v1/${what}?limit=${PAGE_SIZE}&offset=${offset}`;
  const { items, total, next } = await get(url, signal);
  if (offset > 0 && offset >= total) {
    const last = new URLSearchParams({ offset: Math.max(Math.ceil(total / PAGE_SIZE) - 1, 0) * PAGE_SIZE });
    history.replaceState(null, "", `#/${what}?${last}`);
    return listing(what, last, signal);
  }
  const pager =
    (offset > 0 || next) &&
    h(
      "nav.row",
      { "aria-label": "Pages" },
      offset > 0 && buttonLink("Previous", `#/${what}?offset=${offset - PAGE_SIZE}`),
      next && buttonLink("Next", `#/${what}?offset=${offset + PAGE_SIZE}`),
      h("span.note", `${number(offset + 1)} to ${number(offset + items.length)} of ${number(total)}`),
    );
  return { items, pager, url };
}
