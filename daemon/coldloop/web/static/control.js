// Who is in control and why, who shadows it, and the alarms.

import {byId, el, show} from "./dom.js";
import {number, plural, sentence, words} from "./format.js";

addEventListener("resize", () => { byId("control").style.minHeight = ""; });

const HANDED_BACK = {leak: "a leak", disabled: "no enable signal", paused: "a pause"};

/** The one in control, a badge for its state, and how much attention that needs. */
function standing(tick) {
  const charged = tick.offer.controller;
  if (!tick.in_control) {
    const why = HANDED_BACK[tick.hand_back];
    return ["The plant's BMS", why ? `Handed back on ${why}` : `${tick.acting} is not writing`, "warn"];
  }
  if (tick.paused) return [tick.acting, `${charged} is paused`, "warn"];
  if (tick.fallback) return [tick.acting, `Standing in for ${charged}: ${words(tick.offer.standing)}`, "warn"];
  if (tick.offer.fault) return [tick.acting, `Failing: its proposal of ${number(tick.offer.age_s)} s ago holds`, "warn"];
  return [tick.acting, "Active", "good"];
}

function shadow(offer) {
  const why = offer.withheld ? "Its rationale is withheld: the record does not bear it out." : offer.rationale;
  return el("div.seat.shadow",
    el("div.label", "In shadow: nothing is sent"),
    el("div.heading", el("strong.name", offer.controller), el("span.badge", words(offer.standing))),
    el("p.why", sentence(offer.fault ? `It ${offer.fault}.` : why)));
}

export function showControl(tick) {
  const [who, state, tone] = standing(tick);
  const tripped = tick.hall.tripped.length;
  show("control",
    el("div.seat",
      el("div.label", "In control"),
      el("div.heading",
        el("strong.name", {id: "acting", title: tick.offer.version}, who),
        el(`span.badge.${tone}`, state),
        tripped > 0 && el("span.badge.bad", `The guard has taken over ${plural(tripped, "CDU")}`)),
      el("p.why", {id: "why"}, sentence(tick.why))),
    tick.shadows.map(shadow));
  // It only ever grows, so that the page does not jump as the sentences change.
  byId("control").style.minHeight = `${byId("control").offsetHeight}px`;
}

export const alarm = each => el("li", el("span.badge.bad", words(each.code)), el("span", sentence(each.text)));
