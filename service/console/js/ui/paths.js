// The paths of one snapshot, as a table.

import { get, path } from "../api.js";
import { fill, h } from "../dom.js";
import { counted } from "../format.js";
import { button, card, deferred } from "./blocks.js";
import { recordsTable } from "./table.js";

/** It starts at the first snapshot of `dataset`, which must hold a path. */
export function pathsCard(dataset, signal) {
  const place = h("div");
  const show = (number) =>
    fill(
      place,
      deferred(async () => {
        const url = path`/v1/datasets/${dataset.name}/snapshot`;
        const found = await get(number === undefined ? url : `${url}?number=${number}`, signal);
        const step = (text, to) => to !== null && button(text, () => show(to), ".small");
        return [
          h(
            "div.row",
            h("strong", `Snapshot ${found.number}`),
            h("span.note", `${counted(found.total, "path")}, the strongest first`),
            step("Previous", found.previous),
            step("Next", found.next),
          ),
          recordsTable("Paths", found.paths),
        ];
      }),
    );
  show();
  return card("Paths", { note: "The dataset's CSV has every snapshot, and any further columns." }, place);
}
