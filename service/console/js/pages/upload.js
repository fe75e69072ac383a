// Uploading a file as a dataset.

import { all } from "../api.js";
import { h } from "../dom.js";
import { cards, controlFor } from "../forms/controls.js";
import { field, fold, form, grid, readFields } from "../forms/fields.js";
import { dropZone, sendFile } from "../forms/files.js";
import { unusedName } from "../forms/names.js";
import { waysOut } from "../forms/ways-out.js";
import { bodySchema } from "../kinds.js";
import { datasetUrl, go } from "../links.js";
import { uploadCalls } from "../snippets.js";
import { heading, toast } from "../ui/blocks.js";
import { codeCard } from "../ui/code.js";

const KINDS = [
  { value: "channels", text: "Channels", note: "Complex samples × antennas, with or without subcarriers." },
  {
    value: "slots",
    text: "Received slots",
    note: "To learn from without channels: y, samples × antennas × symbols × subcarriers, and pilots, layers × symbols × subcarriers.",
  },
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
const FOR_SLOTS = [...GEOMETRY, "array", "antenna_order", "drop_antennas", "keep_antennas"];
const ONLY_FOR = {
  ...Object.fromEntries(FOR_CHANNELS.map((name) => [name, ["channels"]])),
  ...Object.fromEntries(["columns", "units", "select", "padding"].map((name) => [name, ["paths"]])),
  ...Object.fromEntries(FOR_SLOTS.map((name) => [name, ["channels", "slots"]])),
  axes: ["channels", "responses", "slots"],
  decimal: ["channels", "paths", "responses"],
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
  const [drop, picker] = dropZone(
    ".mat, .npy, .npz, .h5, .nc, .csv, .txt, .xlsx, .parquet or .s2p, and .json for paths",
  );
  let isAwaitingFile = false; // for the lists of an earlier upload's columns, which choosing it must not clear
  const [meter, ways] = [h("div.stack"), waysOut(fields)];
  picker.addEventListener("input", () => (isAwaitingFile ? (isAwaitingFile = false) : ways.clear()));
  kind.element.addEventListener("input", () => ways.clear(true));
  const code = codeCard("As a call", uploadCalls("site.mat", {}));

  const act = async () => {
    const [values, file] = [readFields(fields), picker.files[0]];
    ways.clearButtons();
    try {
      const dataset = await sendFile("/v1/datasets", values, picker, meter, signal);
      latest = { name: dataset.name, file, values };
      if (signal.aborted) toast(`The dataset ${dataset.name} is uploaded.`);
      else go(datasetUrl(dataset.name));
    } catch (error) {
      ways.offer(error);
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
    geometry.hidden = selection.hidden = !ONLY_FOR.array.includes(kind.control.read());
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
