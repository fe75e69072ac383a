// A model's versions, and the aliases that point to them.

import { access } from "../access.js";
import { path, send } from "../api.js";
import { h } from "../dom.js";
import { moment } from "../format.js";
import { controlFor } from "../forms/controls.js";
import { field, form, grid } from "../forms/fields.js";
import { go, modelUrl, refresh } from "../links.js";
import { estimatesChannels } from "../next-steps.js";
import { card, link, toast } from "./blocks.js";
import { confirmButton } from "./confirm.js";
import { aliasBadges, heldOutColumn, modelSummary } from "./listings.js";
import { table } from "./table.js";

export function versionsCard(model, versions) {
  const name = ({ ref }) => (ref === model.ref ? h("strong", ref) : link(ref, modelUrl(ref)));
  const list = table(
    "Versions",
    [
      { text: "Version", cell: (each) => h("div.row", name(each), aliasBadges(each)) },
      { text: "Estimator", look: ".minor", cell: modelSummary },
      ...(estimatesChannels(model) ? [heldOutColumn(10)] : []),
      { text: "Created", look: ".minor", cell: (each) => moment(each.created_at) },
    ],
    versions,
  );
  const isMixed =
    new Set(versions.map((each) => [each.dataset, each.deleted.includes(each.dataset)].join())).size > 1;
  const note = [
    `The bare name ${model.name} means the newest.`,
    isMixed &&
      estimatesChannels(model) &&
      " NMSEs on different datasets do not rank the versions: sweep them on one.",
  ];
  const listed = card("Versions", { note }, list);
  return access.mayChange ? h("div.split", listed, aliasForm(model)) : listed;
}

function aliasForm(model) {
  const url = (alias) => path`/v1/models/${model.name}/aliases/${alias}`;
  const done = (message) => {
    toast(message);
    if (location.hash === modelUrl(model.ref)) refresh();
    else go(modelUrl(model.ref));
  };
  const hint = `Callers of ${model.name}@ALIAS get this version, until you point the alias to another.`;
  const alias = field(
    "alias",
    { ...controlFor({ type: "string" }, {}), isWide: true },
    { hint, isRequired: true },
  );
  const act = async () => {
    await send("PUT", url(alias.control.read() ?? " "), { version: model.version });
    done(`${model.name}@${alias.control.read()} is now version ${model.version}.`);
  };
  const removals = model.aliases.map((each) =>
    confirmButton(`Remove ${each}`, {
      question: `Remove the alias ${each}?`,
      consequence: `Calls to ${model.name}@${each} will fail.`,
      look: ".small",
      act: () =>
        send("DELETE", `${url(each)}?version=${model.version}`).then(() =>
          done(`Removed ${model.name}@${each}.`),
        ),
    }),
  );
  return form({
    content: [grid([alias]), removals.length > 0 && h("div.row", removals)],
    fields: [alias],
    action: "Set alias",
    act,
  });
}
