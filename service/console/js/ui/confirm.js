// A button for what cannot be undone. It asks first, and shows a refusal in the same place.

import { fill, h, newId } from "../dom.js";
import { button, callout } from "./blocks.js";

export function confirmButton(text, { question, consequence, act, look = "" }) {
  return button(
    text,
    () => {
      const [id, refusal] = [newId(), h("div.stack")];
      const proceed = async () => {
        try {
          await act();
          dialog.close();
        } catch (error) {
          fill(refusal, callout("error", error.message));
        }
      };
      const dialog = h(
        "dialog",
        { "aria-labelledby": id, onclose: () => dialog.remove() },
        h(
          "div.stack",
          h("div", h("h2", { id }, question), h("p.note", consequence)),
          refusal,
          h(
            "div.row",
            button("Keep", () => dialog.close()),
            button(text, proceed, ".danger"),
          ),
        ),
      );
      document.getElementById("page").append(dialog);
      dialog.showModal();
    },
    `.danger${look}`,
  );
}
