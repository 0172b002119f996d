// The form of every order. The token is kept only in this tab's form.

import {get, post} from "./api.js";
import {byId, el, onClick, show} from "./dom.js";
import {display} from "./format.js";

const text = (label, placeholder, required = true) => ({label, placeholder, required});
const choice = (label, options) => ({label, options});
const REASON = text("Reason", "", false);

/** For each action: its title, what it does, and its fields. Any other key is sent as it was given. */
const ORDERS = {
  pause: () => ["Pause control", "A real plant goes back to its BMS. On a simulated one, the guarded baseline runs.", {reason: REASON}],
  resume: () => ["Resume control", "The controller in charge takes the plant again, once it is ready.", {reason: REASON}],
  swap: () => ["Swap the controller", "The new one is tried beside the one in charge. If it fails, nothing changes.",
    {controller: choice("Controller", {}), reason: REASON}],
  mode: () => ["Set the mode", "An observed CDU is the BMS's. One that is out raises no alarms, and counts for nothing.",
    {cdus: text("CDUs", "Names, with commas between"), mode: choice("Mode", {control: "control", observe: "observe", out: "out"}), reason: REASON}],
  override: site => ["Hold a setpoint", "It still passes through the guard, and it ends by itself.", {
    actuator: choice("Setpoint", site.actuators), cdu: text("CDU", "All", false),
    value: text("Value, with its unit", display.unit === "F" ? "82 °F, or 5 psi" : "28 °C, or 30 kPa"), for: text("For", "2h"), reason: text("Reason"),
  }],
  expect: () => ["Expect a load", "Controllers may cool ahead of it.",
    {load: text("Added load", "4 MW"), in: text("In", "5m"), cdus: text("CDUs", "All, or names with commas between", false), reason: REASON}],
  cancel: () => ["Cancel the order", "It ends now.", {reason: REASON}],
  ack: () => ["Acknowledge the alarm", "It stands until its cause has gone.", {reason: REASON}],
  shelve: () => ["Shelve the alarm", "It is kept quiet for a time.", {for: text("For", "2h"), reason: text("Reason")}],
  unshelve: () => ["Unshelve the alarm", "It counts again at once.", {reason: REASON}],
};

const dialog = byId("order"), form = dialog.querySelector("form");
/** The order in the form. One that is still waiting for its answer may have been left behind. */
let open;

const options = named => Object.entries(named).map(([value, name]) => el("option", {value}, name));

function field([name, {label, placeholder, required, options: named}], given) {
  const input = named ? el("select", {name, required: ""}, options(named))
    : el("input", {name, placeholder, required: required && "", value: given[name], maxlength: 500, autocomplete: "off"});
  return el("label", label, input);
}

function reply(message, tone, state) {
  byId("order-reply").className = tone;
  show("order-reply", message);
  byId("order-send").disabled = state === "waiting";
  byId("order-send").hidden = state === "done";
}

async function listControllers(mine) {
  const names = await get("controllers", {}, 60_000).catch(error => { if (open === mine) reply(error.message, "bad"); });
  if (names && open === mine) form.controller.append(...options(Object.fromEntries(names.map(name => [name, name]))));
}

function begin(given, site) {
  const [title, effect, fields] = ORDERS[given.action](site);
  open = {given, title, fields};
  show("order-title", title);
  show("order-effect", effect);
  byId("order-fields").replaceChildren(...Object.entries(fields).map(each => field(each, given)));
  reply("", "");
  dialog.showModal();
  if (fields.controller) listControllers(open);
}

function filledIn({given, fields}) {
  const order = {...given};
  for (const name of Object.keys(fields)) order[name] = form.elements[name].value.trim() || undefined;
  order.cdus &&= order.cdus.split(",").map(name => name.trim()).filter(Boolean);
  return order;
}

/** No answer closes the form: it may hold a warning. One whose form has gone is shown on the page. */
form.onsubmit = async event => {
  event.preventDefault();
  const mine = open;
  if (byId("order-send").hidden) return dialog.close();
  reply("Waiting for the daemon… Close this to give another order meanwhile.", "", "waiting");
  const {ok, message, warning} = await post(filledIn(mine), form.token.value.trim());
  const tone = !ok ? "bad" : warning ? "warn" : "good";
  if (open === mine && dialog.open) {
    reply(message, tone, ok && "done");
    if (ok) byId("order-close").focus();
  } else {
    byId("replies").append(el(`li.${tone}`, el("span.gap", el("strong", `${mine.title}: `), message), el("button", "Dismiss")));
  }
};

byId("order-close").onclick = () => dialog.close();
onClick("replies", "button", button => button.parentElement.remove());

/** `site()` gives what the forms need to know of the site. */
export const offerOrders = site => onClick("page", "[data-order]", button => begin(JSON.parse(button.dataset.order), site()));
