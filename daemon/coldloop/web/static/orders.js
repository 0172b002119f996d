// Pause, resume and swap. The token is kept only in this tab's form.

import {byId, onClick, show} from "./dom.js";

const ORDERS = {
  pause: ["Pause control", "A real plant goes back to its BMS. On a simulated one, the guarded baseline runs."],
  resume: ["Resume control", "The controller in charge takes the plant again."],
  swap: ["Swap the controller", "The new one runs in shadow until its answers are valid. If it fails, nothing changes."],
};

const dialog = byId("order"), form = dialog.querySelector("form");
let action;

onClick("orders", "button", button => {
  action = button.value;
  show("order-title", ORDERS[action][0]);
  show("order-effect", ORDERS[action][1]);
  show("order-reply");
  byId("order-name").hidden = action !== "swap";
  form.controller.required = action === "swap";
  dialog.showModal();
});

byId("order-close").onclick = () => dialog.close();

async function send() {
  try {
    const response = await fetch("api/command", {
      method: "POST",
      headers: {"Authorization": `Bearer ${form.token.value.trim()}`, "Content-Type": "application/json"},
      body: JSON.stringify(action === "swap" ? {action, controller: form.controller.value.trim()} : {action}),
    });
    return await response.json();
  } catch {
    return {ok: false, message: "No answer came. The command may or may not have been carried out."};
  }
}

form.onsubmit = async event => {
  event.preventDefault();
  byId("order-send").disabled = true;
  show("order-reply", "Waiting for the daemon…");
  const reply = await send();
  byId("order-send").disabled = false;
  show("order-reply", reply.message);
  if (reply.ok) dialog.close();
};
