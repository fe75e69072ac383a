// Shows the page that the address names, and keeps the bar up to date.

import { access, mayVisit } from "./access.js";
import { ApiError, get, poll, send } from "./api.js";
import { fill, h } from "./dom.js";
import { refresh } from "./links.js";
import { datasetPage } from "./pages/dataset.js";
import { genericPage } from "./pages/generic.js";
import { jobPage } from "./pages/job.js";
import { datasetsPage, jobsPage, modelsPage } from "./pages/lists.js";
import { modelPage } from "./pages/model.js";
import { chooseJobPage, newJobPage } from "./pages/new-job.js";
import { overviewPage } from "./pages/overview.js";
import { uploadModelPage } from "./pages/upload-model.js";
import { uploadPage } from "./pages/upload.js";
import { button, buttonLink, loading, toast } from "./ui/blocks.js";

// A page is an async function of { name, query, signal }, whose signal ends when the user leaves it.
// By the address's first word: the bar's link, the page without a name after it, and the page with one.
const PAGES = new Map([
  ["", ["#/", overviewPage]],
  ["upload", ["#/datasets", uploadPage]],
  ["datasets", ["#/datasets", datasetsPage, datasetPage]],
  ["upload-model", ["#/models", uploadModelPage]],
  ["generic", ["#/models", genericPage]],
  ["models", ["#/models", modelsPage, modelPage]],
  ["jobs", ["#/jobs", jobsPage, jobPage]],
  ["new", ["#/jobs", chooseJobPage, newJobPage]],
]);

const main = document.getElementById("page");
let visit;

async function show(event) {
  visit?.abort();
  const { signal } = (visit = new AbortController());
  const [address, search] = location.hash.split("?");
  const [, word = "", name] = address.split("/");
  const [section, ...pages] = PAGES.get(word) ?? [];
  for (const link of document.querySelectorAll(".bar nav a")) {
    link.ariaCurrent = link.getAttribute("href") === section ? "page" : null;
  }
  main.inert = true;
  const slow = setTimeout(() => signal.aborted || fill(main, loading()), 250);
  let content;
  try {
    const page = pages[name ? 1 : 0];
    if (!page) throw new ApiError("The console has no page at this address.", 404);
    if (!mayVisit(address))
      throw new ApiError("You signed in with the read key. Sign out, and in with the API key, to do this.", 403);
    content = await page({
      name: name && decodeURIComponent(name),
      query: new URLSearchParams(search),
      signal,
    });
  } catch (error) {
    if (!(signal.aborted || error instanceof ApiError)) console.error(error);
    content = failure(error);
  }
  clearTimeout(slow);
  if (signal.aborted) return;
  main.inert = false;
  fill(main, h("div.stack", content));
  document.title = `${main.querySelector("h1").textContent} · chanest`;
  if (event) {
    scrollTo(0, 0);
    main.querySelector("h1").focus({ preventScroll: true });
  }
}

function failure(error) {
  return h(
    "section.card",
    h(
      "div.empty",
      h("h1", { tabindex: -1 }, error.status === 404 ? "Not found" : "This page could not be loaded"),
      h("p", error.message),
      h("div.row", ![403, 404].includes(error.status) && button("Try again", refresh), buttonLink("Overview", "#/")),
    ),
  );
}

async function showActivity() {
  const [count, connection] = ["active-jobs", "connection"].map((id) => document.getElementById(id));
  try {
    const pages = await Promise.all(
      ["queued", "running"].map((state) => get(`/v1/jobs?state=${state}&limit=1`)),
    );
    const active = pages[0].total + pages[1].total;
    Object.assign(count, { textContent: active, title: `${active} queued or running`, hidden: !active });
    connection.hidden = true;
  } catch {
    connection.hidden = false;
  }
}

const signOut = document.getElementById("sign-out");
signOut.addEventListener("click", () =>
  send("POST", "/sign-out").then(
    () => location.reload(),
    (error) =>
      error.status === 401 || toast(`Signing out failed, so you are still signed in. ${error.message}`),
  ),
);
document.getElementById("skip").addEventListener("click", () => main.focus());
addEventListener("hashchange", show);
addEventListener("hashchange", showActivity);

await showActivity();
await get("/sign-in").then(
  (answer) => Object.assign(access, { usesKey: answer.uses_key, mayChange: answer.may_change }),
  () => {},
);
signOut.hidden = !access.usesKey;
poll(null, 3000, showActivity);
show();
