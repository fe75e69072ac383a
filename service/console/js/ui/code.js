// A card with one call in several languages, to copy.

import { h } from "../dom.js";
import { button, card, segments, toast } from "./blocks.js";

let language = "curl";

/** `calls` maps languages to code. The card's `show(calls)` replaces it. `action` stands before its buttons. */
export function codeCard(text, calls, note, action) {
  const code = h("code");
  const show = (newCalls = calls) => (code.textContent = (calls = newCalls)[language]);
  const choose = (chosen) => {
    language = chosen;
    show();
  };
  const copy = () => {
    getSelection().selectAllChildren(code);
    // The clipboard API is missing under plain http, which is how a lab's server is often reached.
    toast(document.execCommand("copy") ? "Copied." : "The call is selected. Press Ctrl+C to copy it.");
  };
  const languages = segments(
    "Language",
    Object.keys(calls).map((name) => [name, name]),
    language,
    choose,
  );
  show();
  const actions = [action, languages, button("Copy", copy, ".small")];
  return Object.assign(card(text, { note, actions }, h("pre", { tabindex: 0 }, code)), { show });
}
