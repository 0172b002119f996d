// Beside the plant: the saving so far, the trial, and the orders that are in force.

import {badge, el, orderButton, show} from "./dom.js";
import {when} from "./format.js";

export function showSaving({answer, problem}) {
  show("saving", el("div.label", "Saving so far"),
    answer?.saved && el("div.heading", el("strong.name", answer.saved), badge(answer.basis, "note")),
    el("div.quiet", answer?.detail ?? problem));
}

export function showOrders({orders, trial, status}) {
  const now = status?.time;
  show("trial", trial && el("p", el("strong", trial.text), ` until ${when(trial.until, now)}.`));
  show("in-force",
    el("div.heading", el("div.label", "Orders"), el("span.gap"),
      orderButton("Override…", {action: "override"}), orderButton("Expect load…", {action: "expect"})),
    el("ul", orders.map(each => el("li", {"data-key": each.id},
      el("span.gap", el("strong", each.text), ` ${each.preposition} ${when(each.time, now)}`, each.by && el("div.quiet", each.by)),
      orderButton("Cancel", {action: "cancel", id: each.id})))),
    !orders.length && el("div.quiet", "None."));
}
