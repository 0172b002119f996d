// Alarms: those that stand, on every view; and their history and the audit trail, on their own.

import {badge, el, orderButton, show} from "./dom.js";
import {cduName, count, dateTime, when, words} from "./format.js";
import {cduLink, link, place} from "./place.js";

const MOST_AT_THE_TOP = 3;
const TONES = {critical: "bad", high: "bad", medium: "warn", low: "note"};

const where = ({cdu}) => cdu != null && el("a", {href: cduLink(cdu)}, cduName(cdu));
const moment = time => time != null && el("a", {href: link({time, tick: null, view: null})}, dateTime(time));

function standing(alarm, now, inFull) {
  const {id, acknowledged_by: by, shelved_until: shelved} = alarm;
  return el(`li.alarm.${TONES[alarm.priority]}.${by || shelved ? "heeded" : ""}`, {"data-key": id},
    el("div.heading",
      badge(`${alarm.priority}: ${words(alarm.code)}`, TONES[alarm.priority]), where(alarm),
      el("span.quiet", `since ${when(alarm.raised, now)}`),
      by && el("span.quiet", `acknowledged by ${by}`),
      shelved && el("span.quiet", `shelved until ${when(shelved, now)}`),
      el("span.gap"),
      !by && orderButton("Acknowledge", {action: "ack", id}),
      inFull && orderButton(shelved ? "Unshelve" : "Shelve…", {action: shelved ? "unshelve" : "shelve", id})),
    el("div", el("strong", alarm.text), " ", (inFull || !by) && alarm.advice));
}

export function showAlarms({alarms, alarm_count: standingCount = 0, status, problem}) {
  const {view, cdu} = place(), inFull = view === "alarms";
  const concerns = alarm => cdu == null || alarm.cdu == null || alarm.cdu === cdu;
  const shown = inFull ? alarms : alarms.filter(each => !each.shelved_until && concerns(each)).slice(0, MOST_AT_THE_TOP);
  const more = standingCount - shown.length;
  show("alarms",
    problem && shown.length > 0 && el("li.quiet", "These alarms stood at its last answer:"),
    shown.map(alarm => standing(alarm, status.time, inFull)),
    more > 0 && el("li", inFull ? `and ${count(more)} more` : el("a", {href: link({view: "alarms", cdu: null})}, `${count(more)} more in the alarm list`)),
    inFull && !alarms.length && !problem && el("li.quiet", "No alarm stands."));
}

const TABLES = {
  alarms: {
    title: "Alarm history", none: "No alarm has been raised.",
    columns: {
      Raised: row => moment(row.raised), Alarm: row => badge(`${row.priority}: ${words(row.code)}`, TONES[row.priority]), Where: where,
      What: row => row.text, Cleared: row => moment(row.cleared) || "stands",
      Acknowledged: row => row.acknowledged_by ?? orderButton("Acknowledge", {action: "ack", id: row.id}),
    },
  },
  audit: {
    title: "Audit trail", none: "Nobody has given an order.",
    columns: {
      When: row => moment(row.time), Who: row => row.user, Through: row => row.channel,
      What: row => [!row.ok && [badge("refused", "bad"), " "], row.text,
        row.changes.map(change => el("div.quiet", `${change.key}: ${JSON.stringify(change.old)} → ${JSON.stringify(change.new)}`))],
      Why: row => row.reason,
    },
  },
};

export function showHistory(view, {answer, problem}) {
  const {title, none, columns} = TABLES[view], rows = answer?.rows ?? [];
  show("history",
    el("div.heading", el("h2", title), el("span.quiet", answer?.more ? `The newest ${rows.length}. \`coldloop ${view}\` has the rest.` : "")),
    rows.length ? el("table.list",
      el("thead", el("tr", Object.keys(columns).map(name => el("th", name)))),
      el("tbody", rows.map(row => el("tr", {"data-key": row.id},
        Object.entries(columns).map(([name, cell]) => el("td", {"data-label": name}, cell(row)))))))
      : el("p.quiet", problem ?? (answer ? none : "Reading the journal…")));
}
