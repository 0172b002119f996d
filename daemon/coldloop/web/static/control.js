// Who has the plant, or the chosen CDU, and why.

import {badge, byId, el, show} from "./dom.js";
import {words} from "./format.js";

/** It only ever grows, so that the page does not jump as the sentences change. */
export const letControlShrink = () => { byId("control").style.minHeight = ""; };
addEventListener("resize", letControlShrink);

const challenger = each => el("div.challenger",
  el("div.label", "Challenger: nothing of its own is sent"),
  el("div.heading", el("strong.name", each.name), badge(words(each.health))),
  el("p.why", each.why));

/** `unknown` is for a daemon that has gone silent: the last that it said may no longer hold. */
export function showControl({control}, isPast, unknown) {
  show("control",
    el("div.holder",
      el("div.label", isPast ? "In control at that moment" : "In control"),
      el("div.heading",
        el("strong.name", {id: "acting", title: !unknown && control.version}, unknown ? "Not known" : control.who),
        !unknown && control.badges.map(each => badge(each.text, each.tone))),
      el("p.why", {id: "why"}, unknown && el("strong", "At its last answer: "), control.why),
      !unknown && el("p.why.quiet", {id: "more"}, control.more)),
    !unknown && control.challengers.map(challenger));
  byId("control").style.minHeight = `${byId("control").offsetHeight}px`;
}
