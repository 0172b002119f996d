// The hall as a diagram, coloured by temperature. A large hall is also a map of all its CDUs.

import {badge, byId, el, fact, show} from "./dom.js";
import {cduName, colour, count, plural} from "./format.js";
import {cduLink} from "./place.js";

const DRAWN_OF_MANY = 6;

export const figure = ({label, value, note, tone}) =>
  el(`div.figure.${tone}`, el("div.label", label), el("strong", value), el("div.quiet", note));

export const branch = (each, scale) => el("div.branch",
  {style: `background: ${colour(each.k, scale)}`, title: each.note},
  el("span", each.name), el("b", each.k == null ? "no reading" : each.temperature));

const machine = ({name, icon, facts}) =>
  [el("div.machine", el("img", {src: `${icon}.svg`, alt: ""}), el("strong", name)), facts.map(each => fact(...each))];

const facility = ({machines, water, facts}) => el("div.unit.facility",
  machines.map(machine),
  el("strong.water", "Facility water"),
  water && fact("Measured", water),
  facts.map(each => fact(...each)));

const cdu = (each, scale) => el("div.slot", {"data-key": each.name},
  el(`a.unit.${each.tripped ? "tripped" : ""}.${each.mode}`, {href: cduLink(each.name)},
    el("div.title", el("strong", cduName(each.name)), el("span.quiet", each.load)),
    each.badges.length > 0 && el("div.heading", each.badges.map(({text, tone}) => badge(text, tone))),
    each.branches.map(one => branch(one, scale)),
    each.more_branches > 0 && el("div.quiet", `and ${each.more_branches} cooler`),
    each.facts.map(one => fact(...one))));

function map({hall, scale}) {
  const [tripped, blind, out] = [hall.tripped, hall.blind, hall.out].map(places => new Set(places));
  return hall.names.map((name, n) => el(`i.${tripped.has(n) ? "tripped" : ""}`, {
    "data-cdu": name,
    title: `${cduName(name)}: ${out.has(n) ? "out of service" : hall.peaks[n]}`,
    style: `background: ${out.has(n) ? "var(--line)" : colour(blind.has(n) ? null : hall.peak_k[n], scale)}`,
  }));
}

export function showPlant(tick) {
  const {scale} = tick, total = tick.hall.names.length, many = total > tick.cdus.length;
  byId("hall").hidden = !many;
  byId("hall").style.setProperty("--cell", total > 2000 ? ".4rem" : total > 300 ? ".8rem" : "1.4rem");
  show("plant-note", many ? `the worst ${DRAWN_OF_MANY} of ${count(total)} CDUs` : plural(total, "CDU"));
  show("scale", Object.entries(scale).map(([name, {k, text}]) =>
    el("span", el("i", {style: `background: ${colour(k, scale)}`}), `${name} ${text}`)));
  show("figures", tick.figures.map(figure));
  show("diagram", facility(tick.facility),
    el("div.loop", tick.cdus.slice(0, many ? DRAWN_OF_MANY : total).map(each => cdu(each, scale))));
  show("hall", many && map(tick));
}
