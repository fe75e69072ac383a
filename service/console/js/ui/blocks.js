// The pieces that pages are made of.

import { mayVisit } from "../access.js";
import { ApiError } from "../api.js";
import { fill, h } from "../dom.js";

/** `up` is the [text, address] of the list that the page belongs to. */
export function heading(text, { up, badges, lead, actions } = {}) {
  return h(
    "header.heading",
    h(
      "div",
      up && h("a.up", { href: up[1] }, `← ${up[0]}`),
      h("div.row.title", h("h1", { tabindex: -1 }, text), badges),
      lead ? h("p.lead", lead) : null,
    ),
    actions && h("div.row", actions),
  );
}

export function card(text, { note, actions }, ...content) {
  const header = h(
    "header",
    h("div", h("h2", text), note && h("p.note", note)),
    actions && h("div.row", actions),
  );
  return h("section.card", header, content);
}

/** `entries` are [term, text or element]. Those without a value are left out. */
export function facts(entries) {
  const given = entries.filter(([, value]) => value !== undefined && value !== null && value !== false);
  if (!given.length) return null;
  return h(
    "dl.facts",
    given.map(([term, value]) => h(value.length > 30 ? "div.long" : "div", h("dt", term), h("dd", value))),
  );
}

export const link = (text, href) => (mayVisit(href) ? h("a", { href }, text) : text);
/** A link to the dataset, model or job `name`, unless the record that names it lists it as `deleted`. */
export const storedLink = (name, urlOf, deleted, text = name) =>
  deleted.includes(name) ? h("span", text, h("span.unit", " (deleted)")) : link(text, urlOf(name));
export const badge = (text, tone) => h(tone ? `span.badge.${tone}` : "span.badge", text);
export const buttonLink = (text, href, isPrimary) =>
  mayVisit(href) && h(isPrimary ? "a.button.primary" : "a.button", { href }, text);
export const button = (text, onclick, look = "") => h(`button${look}`, { type: "button", onclick }, text);
export const download = (text, href, look = "") => h(`a.button${look}`, { href, download: true }, text);
export const callout = (tone, ...content) =>
  h(`p.callout.${tone}`, { role: tone === "error" && "alert" }, content);
export const loading = () => h("div.loading", { role: "status" }, "Loading…");

/** Scrolls what is too large for the page, by the keyboard too. */
export const scrolling = (name, content) =>
  h("div.scroll", { role: "region", "aria-label": name, tabindex: 0 }, content);

export function empty(text, advice, ...actions) {
  return h("div.empty", h("h2", text), h("p", advice), actions.length > 0 && h("div.row", actions));
}

/** Buttons of which one is pressed. `choices` are [value, text]. */
export function segments(name, choices, chosen, onChoose) {
  const press = (value) => buttons.forEach((each, index) => (each.ariaPressed = choices[index][0] === value));
  const buttons = choices.map(([value, text]) =>
    button(text, () => {
      press(value);
      onChoose(value);
    }),
  );
  press(chosen);
  return h("div.segments", { role: "group", "aria-label": name }, buttons);
}

/** Holds the place of what `load` returns, or of the reason why it could not. */
export function deferred(load) {
  const place = h("div.stack", loading());
  load().then(
    (content) => fill(place, content),
    (error) => {
      if (!(error instanceof ApiError || error.name === "AbortError")) console.error(error);
      fill(place, callout("error", error.message));
    },
  );
  return place;
}

export function toast(text) {
  const message = document.getElementById("toasts").appendChild(h("p", text));
  setTimeout(() => message.remove(), 6000);
}
