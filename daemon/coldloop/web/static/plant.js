// The plant as a diagram, coloured by temperature. A large hall is also a map of all its CDUs.

import {byId, el, show} from "./dom.js";
import {cduName, colour, degrees, number, percent, plural, power, stops, temperature} from "./format.js";

const DRAWN_OF_MANY = 6;

const figure = (label, value, note, tone = "") =>
  el(`div.figure${tone}`, el("div.label", label), el("strong", value), el("div.quiet", note));

function figures(tick) {
  const {hall, plant, objective} = tick;
  const peak = hall.peak_k.reduce((a, b) => b != null && (a == null || b > a) ? b : a, null);
  const over = hall.peak_k.filter(k => k > objective.ceiling_k).length;
  const cooling = plant.fan_power_w == null || plant.pump_power_w == null ? null : plant.fan_power_w + plant.pump_power_w;
  const tone = hall.tripped.length ? ".bad" : over ? ".warn" : "";
  const where = peak == null ? "No sensor can be read" : `on ${cduName(hall.names[hall.peak_k.indexOf(peak)])}`;
  const others = `${number(hall.tripped.length)} tripped, ${number(hall.blind.length)} unreadable`;
  return [
    figure("Hottest branch", temperature(peak), where, tone),
    figure(`Over ${temperature(objective.ceiling_k)}`, plural(over, "CDU"), others, tone || (hall.blind.length ? ".warn" : "")),
    figure("Branch load", power(plant.load_w), `wet bulb ${temperature(plant.wet_bulb_k)}`),
    figure("Cooling power", power(cooling), `fans ${power(plant.fan_power_w)}, pumps ${power(plant.pump_power_w)}`),
  ];
}

const fact = (label, value) => el("div.fact", el("span.quiet", label), el("span", value));

/** While the BMS has the plant, our command is not its setpoint. */
const setpoint = (tick, k) => fact(tick.in_control ? "Setpoint" : "Would ask", temperature(k));

function tower(tick, scale) {
  const {plant} = tick, ours = tick.actuators.includes("tower");
  if (!ours && plant.tower_temperature_k == null) return el("div.unit.tower", el("strong", "Facility water"));
  return el("div.unit.tower",
    el("strong", "Tower"), el("img", {src: "tower.svg", alt: ""}),
    el("div.branch", {style: `background: ${colour(plant.tower_temperature_k, scale)}`},
      el("span", "out"), el("b", temperature(plant.tower_temperature_k))),
    ours && setpoint(tick, plant.sent));
}

function cdu(each, tick, scale, chosen) {
  const has = actuator => tick.actuators.includes(actuator);
  const tripped = tick.hall.tripped.includes(each.place);
  return el("div.slot", el(`div.unit${tripped ? ".tripped" : ""}${each.name === chosen ? ".chosen" : ""}`,
    el("div.title", el("strong", cduName(each.name)),
      tripped ? el("span.badge.bad", "trip") : el("span.quiet", power(each.load_w))),
    each.branches.map((branch, n) => el("div.branch",
      {
        style: `background: ${colour(branch.temperature_k, scale)}`,
        title: `Branch ${branch.name}: ${power(branch.power_w)}${has("valve") ? `, ${percent(each.sent.valve[n])}% of the flow` : ""}`,
      },
      el("span", branch.name), el("b", branch.temperature_k == null ? "no reading" : temperature(branch.temperature_k)))),
    each.more_branches > 0 && el("div.quiet", `and ${each.more_branches} cooler`),
    fact("Supply", temperature(each.supply_temperature_k)),
    has("supply") && setpoint(tick, each.sent.supply),
    has("dp") && fact(tick.in_control ? "Pressure" : "Would ask", `${number(each.sent.dp, 1)} kPa`)));
}

function map({hall}, scale, chosen) {
  const tripped = new Set(hall.tripped), blind = new Set(hall.blind);
  return hall.names.map((name, n) => el(`i${tripped.has(n) ? ".tripped" : ""}${name === chosen ? ".chosen" : ""}`, {
    "data-cdu": name,
    title: `${cduName(name)}: ${temperature(hall.peak_k[n])}`,
    style: `background: ${colour(blind.has(n) ? null : hall.peak_k[n], scale)}`,
  }));
}

function legend(tick, scale) {
  const marks = [["target", tick.objective.target_k], ["ceiling", tick.objective.ceiling_k], ["trip", tick.trip_k]];
  return marks.map(([name, k]) => el("span", el("i", {style: `background: ${colour(k, scale)}`}), `${name} ${degrees(k)}`));
}

export function showPlant(tick, chosen) {
  const scale = stops(tick), count = tick.hall.names.length, many = count > tick.cdus.length;
  const drawn = many ? tick.cdus.slice(0, DRAWN_OF_MANY) : tick.cdus;
  const unknown = chosen && !tick.hall.names.includes(chosen);
  byId("hall").hidden = byId("find").hidden = !many;
  byId("hall").style.setProperty("--cell", count > 2000 ? "5px" : count > 300 ? "10px" : "18px");
  show("plant-note", unknown ? `No CDU is called “${chosen}”` : `${plural(count, "CDU")}${many ? ", worst first" : ""}`);
  show("scale", legend(tick, scale));
  show("figures", figures(tick));
  show("diagram", tower(tick, scale), el("div.loop", drawn.map(each => cdu(each, tick, scale, chosen))));
  show("hall", many && map(tick, scale, chosen));
}
