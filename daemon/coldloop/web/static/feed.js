// The feed of explanations, interventions and events.

import {badge, byId, el, show} from "./dom.js";
import {plural, when, words} from "./format.js";

/** Entries hold still while the pointer moves over them, so that a click lands where it was meant. */
const HOLD_MS = 4000;
let pointedAt = -Infinity, shownFor;

byId("feed").onpointermove = event => { if (event.pointerType === "mouse") pointedAt = performance.now(); };
byId("feed").onpointerleave = () => { pointedAt = -Infinity; };

function entry(each, now, chosen) {
  const current = chosen >= each.tick && chosen < each.tick + (each.ticks ?? 1);
  return el("li", {"data-key": each.id},
    el("button.entry", {"data-tick": each.tick, "aria-current": current && "true"},
      el("span.heading",
        each.began_earlier && el("span.quiet", "since before"), el("time", when(each.time, now)),
        each.badges.map(({text, tone}) => badge(words(text), tone)),
        each.ticks > 1 && el("span.quiet", plural(each.ticks, "tick"))),
      el("span.text", each.text)));
}

/** `asked` is the query that this answers. The answer to a new one is shown at once. */
export function showFeed({answer, problem}, asked, now, chosen) {
  const same = JSON.stringify(asked) === shownFor, held = same && performance.now() - pointedAt < HOLD_MS;
  show("feed-note", problem ? badge("Not up to date", "warn") : held && badge("Held while you point", "note"));
  if (held || (same && problem)) return;
  shownFor = JSON.stringify(asked);
  show("feed", answer?.map(each => entry(each, now, chosen)),
    !answer?.length && el("li.quiet", problem ?? "Nothing of this kind lately."));
  if (!same) byId("feed").scrollTop = 0;
}
