// A button for what cannot be undone. It asks first, and shows a refusal in the same place.

import { access } from "../access.js";
import { fill, h, newId } from "../dom.js";
import { refusalCallout } from "../forms/refusal.js";
import { button } from "./blocks.js";

/** `forced` is the text of a second button, for `act(true)`. It appears if a refusal says that `force` would do. */
export function confirmButton(text, { question, consequence, act, forced, look = "" }) {
  if (!access.mayChange) return null;
  return button(
    text,
    () => {
      const [id, refusal] = [newId(), h("div.stack")];
      const proceed = async (isForced) => {
        try {
          await act(isForced);
          dialog.close();
        } catch (error) {
          const canForce = forced && error.fields?.includes("force");
          fill(refusal, refusalCallout({ message: error.message })); // the second button is its suggestion
          if (canForce) choice.replaceWith(button(forced, () => proceed(true), ".danger"));
        }
      };
      const choice = button(text, () => proceed(false), ".danger");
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
            choice,
          ),
        ),
      );
      document.getElementById("page").append(dialog);
      dialog.showModal();
    },
    `.danger${look}`,
  );
}
