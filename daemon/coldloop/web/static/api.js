// Asks the server. A failure is always a sentence that an operator can read.

import {display} from "./format.js";

const PATIENCE_MS = 8000;
export const SILENT = "The daemon is not answering.";

export async function get(path, query = {}, patienceMs = PATIENCE_MS) {
  const given = Object.entries({unit: display.unit, ...query}).filter(([, value]) => value != null);
  let response, body;
  try {
    response = await fetch(`api/${path}?${new URLSearchParams(given)}`, {signal: AbortSignal.timeout(patienceMs)});
    body = await response.json();
  } catch (error) {
    throw new Error(response ? "The page's server failed. The daemon's log says why." : error.name === "TimeoutError" ? "The daemon is not answering in time." : SILENT);
  }
  if (!response.ok) throw new Error(body.message);
  return body;
}

/** A function that asks, and hands on `{answer}` or `{problem}`, unless it has been called again since. */
export function asker(path, query, take, patienceMs) {
  let latest = 0;
  return async () => {
    const mine = ++latest, asked = query();
    if (!asked) return;
    const outcome = await get(path, asked, patienceMs).then(answer => ({answer}), error => ({problem: error.message}));
    if (mine === latest) await take(outcome, asked);
  };
}

export async function post(order, token) {
  try {
    const headers = {"Authorization": `Bearer ${token}`, "Content-Type": "application/json"};
    return await (await fetch("api/command", {method: "POST", headers, body: JSON.stringify(order)})).json();
  } catch {
    return {ok: false, message: "No answer came. The order may or may not have been carried out."};
  }
}

/** Asks again and again. A hidden tab rests, unless `whenHidden`. */
export async function every(pauseMs, ask, whenHidden = false) {
  for (;;) {
    if (whenHidden || !document.hidden) await ask().catch(reportError);
    await new Promise(resume => setTimeout(resume, pauseMs()));
  }
}
