// Uploading a model that was fitted elsewhere.

import { h } from "../dom.js";
import { controlFor } from "../forms/controls.js";
import { field, form, grid, readFields } from "../forms/fields.js";
import { dropZone, sendFile } from "../forms/files.js";
import { bodySchema } from "../kinds.js";
import { go, modelUrl } from "../links.js";
import { uploadCalls } from "../snippets.js";
import { heading, toast } from "../ui/blocks.js";
import { codeCard } from "../ui/code.js";

const ROUTE = "/v1/models";

export async function uploadModelPage({ signal }) {
  const { properties, required } = await bodySchema(ROUTE);
  const fields = Object.entries(properties)
    .filter(([name]) => name !== "file")
    .map(([name, schema]) => {
      const control = controlFor(schema, {});
      control.showDefault(schema.default);
      return field(name, control, { hint: schema.description, isRequired: required.includes(name) });
    });
  const [drop, picker] = dropZone("The .npz that Model.save wrote, or that a server gave");
  const meter = h("div.stack");
  const calls = () =>
    uploadCalls(
      picker.files[0]?.name ?? "site.npz",
      { name: "site", ...readFields(fields, { isLenient: true }) },
      [ROUTE, "upload_model"],
    );
  const code = codeCard("As a call", calls());
  const act = async () => {
    const model = await sendFile(ROUTE, readFields(fields), picker, meter, signal);
    if (signal.aborted) toast(`The model ${model.ref} is uploaded.`);
    else go(modelUrl(model.ref));
  };
  const uploadForm = form({ content: [drop, grid(fields)], fields, action: "Upload", act, beside: meter });
  uploadForm.addEventListener("input", () => code.show(calls()));
  return [
    heading("Upload a model", {
      up: ["Models", "#/models"],
      lead: "The server loads it and estimates with it once, before it stores it.",
    }),
    h("div.split", uploadForm, h("div.sticky", code)),
  ];
}
