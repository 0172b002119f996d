// Asks the server, and hands each answer to the part that shows it. A chosen tick is in the URL.

import {alarm, showControl} from "./control.js";
import {byId, el, onClick, press, show} from "./dom.js";
import {showFeed} from "./feed.js";
import {clock, dateTime, display, number} from "./format.js";
import {showMoment} from "./moment.js";
import "./orders.js";
import {showPlant} from "./plant.js";
import {showTrends} from "./trends.js";

const PATIENCE_MS = 4000;
// The journal is written in batches, so it may trail the daemon by so many seconds.
const JOURNAL_LAG_S = 10;

const state = {
  status: null, problem: "", answered: null, tick: null, missing: "", trend: null, feed: [],
  cdu: "", span: 900, filter: "all",
};

const moment = () => Object.fromEntries([...new URLSearchParams(location.hash.slice(1))].filter(([key]) => key === "tick" || key === "time"));
const isPast = () => Object.keys(moment()).length > 0;
const choose = tick => { location.hash = `tick=${tick}`; };

async function get(path, query = {}) {
  const response = await fetch(`api/${path}?${new URLSearchParams(query)}`, {signal: AbortSignal.timeout(PATIENCE_MS)});
  const body = await response.json();
  if (!response.ok) throw new Error(body.message);
  return body;
}

async function askStatus() {
  try {
    const answer = await get("status");
    Object.assign(state, {status: answer.status ?? state.status, problem: answer.problem});
    if (!answer.problem) state.answered = Date.now() / 1000;
    display.unit = localStorage.unit ?? answer.unit;
    byId("orders").hidden = answer.read_only;
    byId("read-only").hidden = !answer.read_only;
  } catch {
    state.problem = "The daemon is not answering.";
  }
  showStatus();
}

async function askTick() {
  const query = {...moment(), cdu: state.cdu};
  const outcome = await get("tick", query).then(tick => ({tick, missing: ""}), error => ({missing: error.message}));
  if (JSON.stringify(query) !== JSON.stringify({...moment(), cdu: state.cdu})) return;
  Object.assign(state, outcome);
  showTick();
}

async function askFeed() {
  state.feed = await get("feed").catch(() => state.feed);
  showEntries();
}

async function askTrend() {
  if (!state.tick) return;
  const {span} = state, now = state.status?.time ?? state.tick.time;
  const until = isPast() && state.tick.time < now - span ? state.tick.time + span / 2 : Math.max(now, state.tick.time);
  const trend = await get("trend", {since: until - span, until}).catch(() => null);
  show("trend-note", trend ? "Click to see a moment" : "These trends are not up to date");
  if (trend && span === state.span) state.trend = trend;
  await showPlots();
}

/** What makes the page untrue, if anything does. */
function trouble() {
  const {status, tick, problem, missing, answered} = state;
  if (problem) return `${problem} Nothing below is live${answered ? `: all was last well at ${clock(answered)}` : ""}. Check the plant at its BMS.`;
  if (isPast() || !status || status.ticks * status.period_s < JOURNAL_LAG_S) return "";
  const behind = tick && (status.tick - tick.tick - 2) * status.period_s > JOURNAL_LAG_S;
  return missing || behind ? "The daemon is ticking, but its journal is behind or cannot be read. Only the alarms are live." : "";
}

function showStatus() {
  const {status, problem} = state, alarms = status?.alarms ?? [], text = trouble();
  byId("silence").hidden = !text;
  show("silence", text);
  document.body.classList.toggle("stale", Boolean(text) || Boolean(isPast() && state.missing));
  document.title = `${problem ? "NOT ANSWERING · " : alarms.length ? `(${alarms.length}) ALARM · ` : ""}Coldloop`;
  byId("pulse").className = `badge ${problem || alarms.length ? "bad" : "good"}`;
  show("pulse", problem ? "Not answering" : alarms.length ? `Live, ${alarms.length} in alarm` : "Live, no alarms");
  show("alarms", alarms.map(alarm));
  press("units", display.unit);
  if (status?.time == null) return;
  show("vitals", el("time", dateTime(status.time)),
    ` · tick p99 ${number(status.tick_ms_p99, 1)} ms · ${number(status.missed_ticks)} missed · ${number(status.fallback_ticks)} in fallback`);
  byId("orders").querySelector("[value=pause]").disabled = status.paused;
  byId("orders").querySelector("[value=resume]").disabled = !status.paused && status.standing !== "locked_out";
}

function showTick() {
  const {tick, missing} = state;
  byId("past").hidden = !isPast();
  show("past-text", missing || (tick && `Showing the past: tick ${number(tick.tick)}, ${dateTime(tick.time)}`));
  if (!tick) return;
  showControl(tick);
  showPlant(tick, state.cdu);
  showMoment(tick, isPast());
}

function showEntries() {
  press("filters", state.filter);
  // Entries hold still under the pointer, so that a click lands on the one that was meant.
  if (!byId("feed").matches(":hover") || isPast()) showFeed(state.feed, state.filter, isPast() && state.tick?.tick);
}

async function showPlots() {
  press("spans", state.span);
  if (state.trend) await showTrends(state.trend, state.tick, isPast(), choose);
}

async function refresh() {
  await askTick();
  showStatus();
  showEntries();
  await askTrend();
}

/** A hidden tab only watches the daemon, for the sake of its title. */
async function every(pauseMs, ask, whenHidden = false) {
  for (;;) {
    if (whenHidden || !document.hidden) await ask().catch(reportError);
    await new Promise(resume => setTimeout(resume, pauseMs()));
  }
}

function findCdu(typed) {
  const bare = name => name.toLowerCase().replace(/^cdu[\s_-]*/, "");
  state.cdu = typed && (state.tick.hall.names.find(name => bare(name) === bare(typed)) ?? typed);
  askTick();
}

onClick("units", "button", button => { display.unit = localStorage.unit = button.value; showTick(); refresh(); });
onClick("spans", "button", button => { state.span = Number(button.value); askTrend(); });
onClick("filters", "button", button => { state.filter = button.value; showEntries(); });
onClick("feed", "[data-tick]", entry => choose(entry.dataset.tick));
onClick("hall", "[data-cdu]", cell => findCdu(byId("find").value = cell.dataset.cdu === state.cdu ? "" : cell.dataset.cdu));
byId("find").oninput = event => findCdu(event.target.value.trim());
byId("when").onchange = ({target}) => { location.hash = target.value ? `time=${new Date(target.value) / 1000}` : ""; };
byId("earlier").onclick = () => choose(Math.max(state.tick.tick - 1, 0));
byId("later").onclick = () => choose(state.tick.tick + 1);
byId("live").onclick = () => { byId("when").value = ""; history.pushState(null, "", location.pathname); refresh(); };
addEventListener("hashchange", async () => {
  await refresh();
  if (isPast()) byId("moment").scrollIntoView({block: "nearest", behavior: "smooth"});
});
document.addEventListener("visibilitychange", () => document.hidden || refresh());

await askStatus();
await askTick();
every(() => 1000, askStatus, true);
every(() => 1000, async () => isPast() && !state.missing || await askTick());
every(() => 2000, askFeed);
every(() => state.trend ? Math.min(Math.max(2 * state.span, 3000), 60000) : 500, askTrend);
