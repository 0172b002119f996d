// The top of the page. It is always about the present, whatever moment the rest shows.

import {badge, byId, el, press, show} from "./dom.js";
import {count, dateTime, display, plural, when} from "./format.js";
import {link, place} from "./place.js";

const VIEWS = [[undefined, "Hall"], ["alarms", "Alarms"], ["audit", "Audit"]];

function silence({problem, answered}) {
  const last = answered ? ` Last answered at ${when(answered, Date.now() / 1000)}.` : "";
  return `${problem}${last} Nothing below is live. Check the plant at its BMS.`;
}

export function showHeader(live) {
  const {status, problem, now, loud, alarm_count: standing} = live;
  const banner = problem ? silence(live) : now?.warning;
  byId("banner").hidden = !banner;
  show("banner", banner);
  document.body.classList.toggle("silent", Boolean(problem));
  document.body.classList.toggle("read-only", live.read_only);
  document.title = `${problem ? "NOT ANSWERING · " : loud ? `(${loud}) ALARM · ` : ""}Coldloop`;
  show("pulse", problem ? badge("Not answering", "bad") : [
    now && badge(now.holder, now.tone),
    badge(loud ? plural(loud, "alarm") : standing ? `${count(standing)} shelved` : "No alarms", loud ? "bad" : "good"),
  ]);
  show("views", VIEWS.map(([view, name]) =>
    el("a", {href: link({view, cdu: null}), "aria-current": view === place().view && !place().cdu && "page"}, name)));
  press("units", display.unit);
  if (status?.time == null) return;
  show("vitals", el("time", {title: display.zone}, dateTime(status.time)),
    status.missed_ticks > 0 && ` · ${plural(status.missed_ticks, "tick")} missed`);
  byId("pause").hidden = status.paused;
  byId("resume").hidden = !status.paused && status.standing !== "locked_out";
}
