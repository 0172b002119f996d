// Asks the server, and hands each answer to the part that shows it.

import {showAlarms, showHistory} from "./alarms.js";
import {asker, every, get} from "./api.js";
import {showCdu} from "./cdu.js";
import {letControlShrink, showControl} from "./control.js";
import {byId, onClick, press, show} from "./dom.js";
import {showFeed} from "./feed.js";
import {count, dateTime, display} from "./format.js";
import {showHeader} from "./header.js";
import {showMoment} from "./moment.js";
import {offerOrders} from "./orders.js";
import {go, goToTick, isPast, moment, place} from "./place.js";
import {showPlant} from "./plant.js";
import {showOrders, showSaving} from "./summary.js";
import {showTrends} from "./trends.js";

const STATUS_PATIENCE_MS = 4000;
const chosen = {span: 900, filter: "all"};
let live = {alarms: [], orders: [], read_only: true}, tick = null, trend = null;

const view = () => ["alarms", "audit"].includes(place().view) ? place().view : null;
const pastTick = () => isPast() ? tick : null;

const askStatus = asker("status", () => ({}), ({answer, problem}) => {
  // What was last known stays on the page, under a banner that says how old it is.
  live = answer?.status ? {...answer, answered: Date.now() / 1000} : {...live, problem: problem ?? answer.problem};
  display.unit ??= answer?.unit;
  display.zone = answer?.zone ?? display.zone;
  showLive();
}, STATUS_PATIENCE_MS);

const askTick = asker("tick", () => !view() && {...moment(), cdu: place().cdu}, ({answer, problem}, {unit, ...asked}) => {
  const stale = JSON.stringify(asked) !== tick?.asked;
  tick = answer ? {...answer, asked: JSON.stringify(asked)} : stale ? null : tick;
  const advice = isPast() && live.problem ? " `coldloop why` reads the journal without it." : "";
  show("missing", !tick && `${isPast() ? "That moment cannot be shown. " : ""}${problem}${advice}`);
  showTick();
});

const askFeed = asker("feed", () => !view() && {filter: chosen.filter, ...moment(), unit: display.unit}, (outcome, asked) =>
  showFeed(outcome, asked, live.status?.time ?? Date.now() / 1000, pastTick()?.tick));

function trendQuery() {
  if (view() || !tick) return null;
  const {span} = chosen, now = live.status?.time ?? tick.time;
  const until = isPast() && tick.time < now - span ? tick.time + span / 2 : Math.max(now, tick.time);
  return {since: until - span, until, cdu: place().cdu};
}

const askTrend = asker("trend", trendQuery, async ({answer, problem}, {cdu}) => {
  show("trend-note", answer ? "Click to see a moment" : `Not up to date. ${problem}`);
  trend = answer ? {...answer, cdu} : trend?.cdu === cdu ? trend : null;
  await showPlots();
}, 30_000);

const askHistory = asker("history", () => view() && {of: view()}, (outcome, {of}) => showHistory(of, outcome));
const askSaving = asker("saving", () => ({}), showSaving, 120_000);

function showLive() {
  showHeader(live);
  showAlarms(live);
  showOrders(live);
  if (tick && !view()) showControl(tick, isPast(), Boolean(live.problem) && !isPast());
}

function showTick() {
  byId("past").hidden = !isPast() || Boolean(view());
  show("past-text", tick ? `Showing the past: tick ${count(tick.tick)}, ${dateTime(tick.time)}` : "Showing the past");
  document.body.dataset.view = view() ? "history" : !tick ? "nothing" : tick.cdu ? "cdu" : "hall";
  if (!tick || view()) return;
  showControl(tick, isPast(), Boolean(live.problem) && !isPast());
  showCdu(tick);
  if (!tick.cdu) showPlant(tick);
  showMoment(tick, isPast());
}

async function showPlots() {
  byId("plots").hidden = !trend;
  if (trend) await showTrends(trend, pastTick()?.time);
}

async function refresh() {
  press("spans", chosen.span);
  press("filters", chosen.filter);
  if (view()) showTick();
  await Promise.all([askStatus(), askTick(), askHistory()]);
  await Promise.all([askFeed(), askTrend()]);
}

/** Goes to the tick that the server finds, or says beside the control why there is none. */
async function seek(query, noteId) {
  const found = await get("seek", {...query, zone: display.zone}).catch(error => ({problem: error.message}));
  show(noteId, found.problem);
  if (!found.problem) goToTick(found.tick);
}

onClick("units", "button", button => { display.unit = localStorage.unit = button.value; refresh(); });
onClick("spans", "button", button => { chosen.span = Number(button.value); refresh(); });
onClick("filters", "button", button => { chosen.filter = button.value; refresh(); });
onClick("feed", "[data-tick]", entry => goToTick(entry.dataset.tick));
onClick("hall", "[data-cdu]", cell => go({cdu: cell.dataset.cdu}));
onClick("past", "[data-step]", button => seek({...tick ? {tick: tick.tick} : moment(), step: button.dataset.step}, "past-note"));
byId("live").onclick = () => go({tick: null, time: null});
byId("when").form.onsubmit = event => { event.preventDefault(); seek({text: byId("when").value}, "when-note"); };
offerOrders(() => live);

addEventListener("hashchange", ({oldURL}) => {
  const was = new URLSearchParams(new URL(oldURL).hash.slice(1));
  if (["cdu", "view"].some(key => was.get(key) != place()[key]) || innerWidth < 1000) scrollTo(0, 0);
  if (view()) showHistory(view(), {});
  show("past-note");
  letControlShrink();
  refresh();
});
new ResizeObserver(() => showPlots()).observe(byId("plots"));

await refresh();
every(() => 1000, askStatus, true);
every(() => 1000, async () => { if (!pastTick()) await askTick(); });
every(() => isPast() ? 10_000 : 2000, askFeed);
every(() => Math.max(3000, 2 * chosen.span), askTrend);
every(() => 3000, askHistory);
every(() => 60_000, askSaving);
