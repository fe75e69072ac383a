// Choosing a file, and sending it.

import { upload } from "../api.js";
import { fill, h } from "../dom.js";
import { quantity } from "../format.js";
import { button, toast } from "../ui/blocks.js";

/** The zone and its file input. `formats` says what may be chosen. */
export function dropZone(formats) {
  const picker = h("input", { type: "file", required: true, "aria-label": "File" });
  const [name, detail] = [h("strong"), h("span.note")];
  const zone = h("div.drop", picker, name, detail);
  const show = () => {
    const [file] = picker.files;
    name.textContent = file?.name ?? "Drop a file here, or choose one";
    detail.textContent = file ? quantity(file.size, "B") : formats;
  };
  picker.addEventListener("input", show);
  for (const type of ["dragenter", "dragleave", "drop"]) {
    picker.addEventListener(type, () => zone.classList.toggle("over", type === "dragenter"));
  }
  show();
  return [zone, picker];
}

/**
 * Posts `values` with the file of `picker`. Shows the progress in `meter`, and asks before the tab is closed
 * meanwhile. Once `signal` says that the page is left, a failure is told in a toast.
 */
export async function sendFile(url, values, picker, meter, signal) {
  const [body, file] = [new FormData(), picker.files[0]];
  for (const [name, value] of Object.entries(values)) body.append(name, value);
  body.append("file", file);
  picker.parentElement.ariaInvalid = null;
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
    return await upload(url, body, showProgress, transfer.signal);
  } catch (error) {
    if (error.status === 0 && (await hasChanged(file))) {
      picker.value = ""; // or else choosing the same file again would change nothing
      picker.dispatchEvent(new Event("input", { bubbles: true }));
      const message = `${file.name} has changed or moved since you chose it. Choose it again.`;
      Object.assign(error, { message, fields: ["file"] });
    }
    if (signal.aborted) toast(`The upload failed. ${error.message}`);
    if (error.fields?.includes("file")) picker.parentElement.ariaInvalid = true;
    throw error;
  } finally {
    transfer.abort();
    fill(meter);
  }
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
