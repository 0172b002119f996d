// One CDU in full, and the search that finds it.

import {badge, byId, el, fact, orderButton, show} from "./dom.js";
import {cduName, count} from "./format.js";
import {cduLink, go, link} from "./place.js";
import {branch, figure} from "./plant.js";

const MOST_FOUND = 8;
let names = [];

export function showCdu({cdu, hall}) {
  names = hall.names;
  if (!cdu) return;
  const column = (title, ...children) => el("div", el("h3", title), children);
  show("cdu",
    el("div.heading",
      el("a", {href: link({cdu: null})}, "← Hall"), el("h2", cduName(cdu.name)),
      badge(`mode: ${cdu.mode}`, "note"), cdu.badges.map(({text, tone}) => badge(text, tone)), el("span.gap"),
      orderButton("Mode…", {action: "mode", cdus: cdu.name}), orderButton("Override…", {action: "override", cdu: cdu.name})),
    el("div.figures", cdu.figures.map(figure)),
    el("div.columns",
      column("Branches", el("div.branches", cdu.branches.map(each =>
        el("div", branch(each, cdu.scale), el("div.quiet", each.note))))),
      column("Readings", cdu.readings.map(each => fact(...each))),
      column("Limits", cdu.limits.map(each => fact(...each)))));
}

/** Those whose names hold what was typed: an exact match first, then those that start with it. */
function matches(typed) {
  const bare = name => name.toLowerCase().trim().replace(/^cdu[\s_-]*/, ""), part = bare(typed);
  const rank = name => (bare(name) !== part) + !bare(name).startsWith(part);
  return names.filter(name => name.toLowerCase().includes(part)).sort((a, b) => rank(a) - rank(b));
}

function showFound() {
  const typed = byId("find").value.trim(), found = matches(typed);
  byId("found").hidden = !typed;
  show("found",
    found.slice(0, MOST_FOUND).map(name => el("a", {href: cduLink(name)}, cduName(name))),
    found.length > MOST_FOUND && el("span.quiet", `and ${count(found.length - MOST_FOUND)} more`),
    !found.length && el("span.quiet", `No CDU's name holds “${typed}”.`));
}

function clear() {
  byId("find").value = "";
  showFound();
}

byId("find").oninput = showFound;
byId("find").form.onsubmit = event => {
  event.preventDefault();
  const [cdu] = matches(byId("find").value);
  if (cdu === undefined) return;
  go({cdu, view: null});
  clear();
};
addEventListener("hashchange", clear);
