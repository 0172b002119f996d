// One tick in full: what was read, proposed and sent, and where the guard stepped in.

import {alarm} from "./control.js";
import {el, show} from "./dom.js";
import {cduName, dateTime, degrees, number, percent, sentence, temperature, unit, words} from "./format.js";

const ACTUATORS = {
  supply: {name: "Supply", unit, bare: degrees},
  dp: {name: "Pressure", unit: () => "kPa", bare: kpa => number(kpa, 1)},
  valve: {name: "Valves", unit: () => "%", bare: shares => shares?.map(percent).join(" / ") ?? number(null)},
};

const intervention = each => el("li", el("span.badge.warn", words(each.rule)), el("span", sentence(each.text)));

function cduTable(tick, stages) {
  const offered = ["supply", "dp", "valve"].filter(name => tick.actuators.includes(name));
  const cells = (cdu, name) => [cdu.proposed, cdu.sent, ...cdu.shadows].map((stage, n) => {
    const rules = n === 1 ? cdu.rules.filter(each => each.actuator === name).map(each => words(each.rule)) : [];
    return el(`td${[".first", ".sent"][n] ?? ".shadow"}${rules.length ? ".changed" : ""}`,
      {title: rules.length > 0 && `Changed by the guard: ${rules.join(", ")}`},
      ACTUATORS[name].bare(stage?.[name]));
  });
  return el("table",
    el("thead",
      el("tr", el("th"), el("th.first", {colspan: 3}, "Read"),
        offered.map(name => el("th.first", {colspan: stages.length}, `${ACTUATORS[name].name}, ${ACTUATORS[name].unit()}`))),
      el("tr.quiet", el("th"), el("th.first", `branches, ${unit()}`), el("th", "load, kW"), el("th", "supply"),
        offered.map(() => stages.map((stage, n) => el(n ? "th" : "th.first", stage))))),
    el("tbody", tick.cdus.map(cdu => el("tr",
      el("th", cduName(cdu.name)),
      el("td.first", cdu.branches.map(branch => degrees(branch.temperature_k)).join(" / ")),
      el("td", number(cdu.load_w == null ? null : cdu.load_w / 1000)),
      el("td", degrees(cdu.supply_temperature_k)),
      offered.map(name => cells(cdu, name))))));
}

export function showMoment(tick, isPast) {
  const {plant} = tick;
  const stages = ["proposed", "sent", ...tick.shadows.map(() => "shadow")];
  const towers = [plant.proposed, plant.sent, ...plant.shadows].map((k, n) => `${stages[n]} ${temperature(k)}`);
  show("moment",
    el("div.heading", el("h2", "Read, proposed, sent"), el("span.quiet", `tick ${number(tick.tick)}, ${dateTime(tick.time)}`),
      !tick.in_control && el("span.badge.warn", "None of this reached the plant")),
    isPast && el("p.why", sentence(tick.why)),
    isPast && el("ul", tick.alarms.map(alarm)),
    el("div.sheet", cduTable(tick, stages)),
    tick.actuators.includes("tower") &&
      el("p", el("strong", "Tower"), ` read ${temperature(plant.tower_temperature_k)} · ${towers.join(" · ")}`),
    tick.interventions.length ? el("ul", tick.interventions.map(intervention)) : el("p.quiet", "The guard changed nothing."));
}
