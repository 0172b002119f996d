// The feed of explanations, interventions and events.

import {el, show} from "./dom.js";
import {clock, dateTime, local, plural, sentence, words} from "./format.js";

const FILTERS = {
  all: () => true,
  guard: entry => entry.rules?.length > 0,
  events: entry => entry.kind !== "tick",
};

function badges(entry) {
  if (entry.kind !== "tick") {
    return el(/^alarm$|fail|fault|trip|locked|refused/.test(entry.kind) ? "span.badge.bad" : "span.badge.note", words(entry.kind));
  }
  return [
    entry.fallback && el("span.badge.warn", "fallback"),
    entry.rules.map(rule => el(rule === "trip" ? "span.badge.bad" : "span.badge.warn", `guard: ${words(rule)}`)),
    entry.ticks > 1 && el("span.quiet", plural(entry.ticks, "tick")),
  ];
}

export function showFeed(entries, filter, chosenTick) {
  const shown = entries.filter(FILTERS[filter]);
  const day = epoch => local(epoch).slice(0, 10);
  show("feed",
    shown.map(entry => el("li", el(`button.entry${entry.kind === "account" ? ".whole" : ""}`,
      {"data-tick": entry.tick, "aria-current": entry.tick === chosenTick && "true"},
      el("span.heading", el("time", (day(entry.time) === day(entries[0].time) ? clock : dateTime)(entry.time)), badges(entry)),
      el("span.text", sentence(entry.text))))),
    !shown.length && el("li.quiet", "Nothing of this kind lately."));
}
