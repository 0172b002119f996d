// One tick's setpoints: as asked, as they left the guard, and as the plant held them.

import {badge, el, show} from "./dom.js";
import {cduName, count, dateTime, words} from "./format.js";
import {cduLink} from "./place.js";

const cell = (text, kind, title) => el(`td.${kind}`, {title}, text);

function rows(place, sent, setpoints) {
  return setpoints.map((each, n) => el("tr",
    n === 0 && el("th", {rowspan: setpoints.length}, place),
    el("th.quiet", each.label),
    cell(each.asked, "asked"),
    el(`td.command.${each.rules.length ? "changed" : ""}.${sent ? "" : "unsent"}`,
      {title: each.rules.length > 0 && `Changed by: ${each.rules.map(words).join(", ")}`},
      each.command, sent === false && el("span.quiet", " not sent")),
    cell(each.in_force, "in-force"),
    each.challengers.map(text => cell(text, "challenger"))));
}

export function showMoment(tick, isPast) {
  const cdus = tick.cdu ? [tick.cdu] : tick.cdus, sent = tick.cdu ? tick.cdu.sent : tick.sent;
  // Under a heading that says so, no cell need say that it was not sent.
  const mark = isSent => isSent || (sent || (tick.cdu && tick.sent) ? false : null);
  show("moment",
    el("div.heading", el("h2", "Setpoints"), el("span.quiet", `tick ${count(tick.tick)}, ${dateTime(tick.time)}`),
      !sent && badge("Coldloop sent nothing", "warn")),
    isPast && el("ul", tick.alarms.map(each => el("li", badge(words(each.code), "bad"), el("span", each.text)))),
    el("div.scroll", el("table.setpoints",
      el("thead", el("tr", el("th"), el("th"), el("th", "asked"), el("th", sent ? "sent" : "would send"),
        el("th", sent ? "in force" : "in force (BMS)"), tick.control.challengers.map(each => el("th", `${each.name} would ask`)))),
      cdus.map(cdu => el("tbody", rows(el("a", {href: cduLink(cdu.name)}, cduName(cdu.name)), mark(cdu.sent), cdu.setpoints))),
      !tick.cdu && el("tbody", rows("Site", mark(tick.sent), tick.facility.setpoints)))),
    el("ul", tick.interventions.map(each => el("li", badge(words(each.rule), "warn"), el("span", each.text)))));
}
