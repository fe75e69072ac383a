// Uploading a file as a dataset.

import { all, upload } from "../api.js";
import { fill, h } from "../dom.js";
import { quantity } from "../format.js";
import { cards, controlFor } from "../forms/controls.js";
import { field, fold, form, grid, readFields } from "../forms/fields.js";
import { unusedName } from "../forms/names.js";
import { waysOut } from "../forms/ways-out.js";
import { bodySchema } from "../kinds.js";
import { datasetUrl, go } from "../links.js";
import { uploadCalls } from "../snippets.js";
import { button, heading, toast } from "../ui/blocks.js";
import { codeCard } from "../ui/code.js";

const KINDS = [
  { value: "channels", text: "Channels", note: "Complex samples × antennas, with or without subcarriers." },
  { value: "paths", text: "Paths", note: "A table of delay, power and angles, such as SAGE gives." },
  { value: "responses", text: "Impulse responses", note: "Snapshots × taps, along the route of a path set." },
  { value: "pattern", text: "Antenna pattern", note: "A measured array's response in each direction." },
];
const FIRST = ["name", "array", "antenna_order", "test_share", "description"];
const GEOMETRY = [
  "polarizations",
  "terminal_antennas",
  "row_spacing_wavelengths",
  "column_spacing_wavelengths",
  "carrier_hz",
  "subcarrier_spacing_hz",
  "symbol_interval_s",
];
const SELECTION = ["drop_antennas", "keep_antennas", "drop_subcarriers", "keep_subcarriers"];
const FOR_CHANNELS = [...GEOMETRY, ...SELECTION, "array", "antenna_order", "subcarrier_order", "test_share"];
const ONLY_FOR = {
  ...Object.fromEntries(FOR_CHANNELS.map((name) => [name, ["channels"]])),
  ...Object.fromEntries(["columns", "units", "select", "padding"].map((name) => [name, ["paths"]])),
  axes: ["channels", "responses"],
  values: ["channels", "responses"],
};

let latest; // { name, file, values } of this tab's last upload, so that its columns can still be assigned

export async function uploadPage({ query, signal }) {
  const [{ properties, required }, datasets] = await Promise.all([
    bodySchema("/v1/datasets"),
    all("/v1/datasets", signal),
  ]);
  const kind = field(
    "kind",
    cards(KINDS, KINDS.find((each) => each.value === query.get("kind"))?.value ?? "channels"),
    { text: "The file holds" },
  );
  const others = [...new Set([...FIRST, ...Object.keys(properties)])]
    .filter((name) => properties[name] && !["file", "kind"].includes(name))
    .map((name) => {
      const control = controlFor(properties[name], {});
      control.showDefault(properties[name].default);
      return field(name, control, {
        hint: properties[name].description,
        isRequired: required.includes(name),
      });
    });
  const fields = [kind, ...others];
  const [drop, picker] = dropZone();
  let isAwaitingFile = false; // for the lists of an earlier upload's columns, which choosing it must not clear
  const [meter, ways] = [h("div.stack"), waysOut(fields)];
  picker.addEventListener("input", () => (isAwaitingFile ? (isAwaitingFile = false) : ways.clear()));
  kind.element.addEventListener("input", () => ways.clear(true));
  const code = codeCard("As a call", uploadCalls("site.mat", {}));

  const act = async () => {
    const body = new FormData();
    const [values, file] = [readFields(fields), picker.files[0]];
    for (const [name, value] of Object.entries(values)) body.append(name, value);
    body.append("file", file);
    ways.clearButtons();
    try {
      const dataset = await send(body, meter);
      latest = { name: dataset.name, file, values };
      if (signal.aborted) toast(`The dataset ${dataset.name} is uploaded.`);
      else go(datasetUrl(dataset.name));
    } catch (error) {
      if (error.status === 0 && (await hasChanged(file))) {
        picker.value = ""; // or else choosing the same file again would change nothing
        picker.dispatchEvent(new Event("input", { bubbles: true }));
        const message = `${file.name} has changed or moved since you chose it. Choose it again.`;
        Object.assign(error, { message, fields: ["file"] });
      }
      if (signal.aborted) toast(`The upload failed. ${error.message}`);
      ways.offer(error);
      if (error.fields?.includes("file")) drop.ariaInvalid = true;
      throw error;
    }
  };
  const isFirst = (each) => each === kind || FIRST.includes(each.name);
  const isGeometry = (each) => GEOMETRY.includes(each.name);
  const geometry = fold("Geometry", fields.filter(isGeometry));
  const isSelection = (each) => SELECTION.includes(each.name);
  const selection = fold("Antennas and subcarriers to leave out", fields.filter(isSelection));
  const content = [
    drop,
    grid(fields.filter(isFirst)),
    geometry,
    selection,
    fold(
      "How to read the file",
      fields.filter((each) => !isFirst(each) && !isGeometry(each) && !isSelection(each)),
    ),
  ];
  const uploadForm = form({ content, fields, action: "Upload", act, beside: [ways.elements, meter] });

  const nameInput = others[0].control.element;
  let suggested = "";
  const update = () => {
    const fileName = picker.files[0]?.name;
    if (fileName && document.activeElement !== nameInput && nameInput.value === suggested) {
      nameInput.value = suggested = unusedName(fileName.replace(/\.[^.]*$/, ""), datasets);
    }
    for (const { name, element } of fields)
      element.hidden = name in ONLY_FOR && !ONLY_FOR[name].includes(kind.control.read());
    geometry.hidden = selection.hidden = kind.control.read() !== "channels";
    ways.follow();
    code.show(
      uploadCalls(fileName ?? "site.mat", { name: "site", ...readFields(fields, { isLenient: true }) }),
    );
  };
  uploadForm.addEventListener("input", update);
  const earlier = datasets.find((each) => each.choices && each.name === query.get("assign"));
  if (earlier) {
    if (latest?.name === earlier.name) {
      const chosen = new DataTransfer();
      chosen.items.add(latest.file);
      picker.files = chosen.files;
      picker.dispatchEvent(new Event("input"));
      for (const { name, control } of others.filter((each) => each.name !== "name"))
        if (name in latest.values) control.write(latest.values[name]);
    }
    ways.offer({ choices: earlier.choices });
    isAwaitingFile = !picker.files.length;
  }
  update();
  return [
    heading("Upload a file", {
      up: ["Datasets", "#/datasets"],
      lead: earlier
        ? `Say below what the columns hold, and upload the file again. ${earlier.name} stays until you delete it.`
        : "The next page shows what was understood of it.",
    }),
    h("div.split", uploadForm, h("div.sticky", code)),
  ];
}

/** A browser refuses to read a file that has changed on disk since it was chosen. */
const hasChanged = (file) =>
  file
    .slice(0, 1)
    .arrayBuffer()
    .then(
      () => false,
      () => true,
    );

function dropZone() {
  const picker = h("input", { type: "file", required: true, "aria-label": "File" });
  const [name, detail] = [h("strong"), h("span.note")];
  const zone = h("div.drop", picker, name, detail);
  const show = () => {
    const [file] = picker.files;
    name.textContent = file?.name ?? "Drop a file here, or choose one";
    detail.textContent = file
      ? quantity(file.size, "B")
      : ".mat, .npy, .npz, .h5, .nc, .csv, .txt, .xlsx, .parquet or .s2p, and .json for paths";
  };
  picker.addEventListener("input", show);
  for (const type of ["dragenter", "dragleave", "drop"]) {
    picker.addEventListener(type, () => zone.classList.toggle("over", type === "dragenter"));
  }
  show();
  return [zone, picker];
}

/** Shows the progress in `meter`, and asks before the tab is closed meanwhile. */
async function send(body, meter) {
  const transfer = new AbortController();
  const [bar, status] = [h("progress", { value: 0, "aria-label": "Upload" }), h("span.note", "Sending…")];
  const stop = button("Stop", () => transfer.abort(), ".small");
  const showProgress = (sent, total) => {
    bar.value = sent / total;
    status.textContent = `Sent ${quantity(sent, "B")} of ${quantity(total, "B")}`;
    if (sent < total) return;
    bar.removeAttribute("value");
    status.textContent = "Reading the file…";
    stop.hidden = true; // the server would store it all the same
  };
  fill(meter, h("div.meter", bar, h("div.row", status, stop)));
  addEventListener("beforeunload", (event) => event.preventDefault(), { signal: transfer.signal });
  try {
    return await upload("/v1/datasets", body, showProgress, transfer.signal);
  } finally {
    transfer.abort();
    fill(meter);
  }
}
