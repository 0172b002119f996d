// Builds the page from elements and text nodes, never from markup, so that text stays text.

export const byId = id => document.getElementById(id);

/** `el("td.quiet", {title: "…"}, children…)`. The attributes are optional. */
export function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  if (classes.some(Boolean)) node.className = classes.filter(Boolean).join(" ");
  if (children[0]?.constructor === Object) {
    for (const [name, value] of Object.entries(children.shift())) {
      if (value != null && value !== false) node.setAttribute(name, value);
    }
  }
  node.append(...present(children));
  return node;
}

const present = children => children.flat(Infinity).filter(child => child || child === 0);

export const badge = (text, tone = "") => el(`span.badge.${tone}`, text);
export const fact = (label, value) => el("div.fact", el("span.quiet", label), el("span", value));

/** A button that opens an order's form, with these of its fields filled in. */
export const orderButton = (label, order) => el("button.order", {"data-order": JSON.stringify(order)}, label);

/** Changes only what differs, so that a click, a focus or a selection outlives each second. */
export function show(id, ...children) {
  const fresh = document.createElement("div");
  fresh.append(...present(children));
  patch(byId(id), fresh);
}

const keyOf = node => node.dataset?.key;

/** A node with a `data-key` stays with what it shows, however the list around it changes. */
function patch(old, fresh) {
  const wanted = [...fresh.childNodes], keys = new Set(wanted.map(keyOf)), keyed = new Map();
  for (const node of [...old.childNodes].filter(keyOf)) {
    if (keys.has(keyOf(node))) keyed.set(keyOf(node), node);
    else node.remove();
  }
  let next = old.firstChild;
  for (const node of wanted) {
    const like = next && !keyOf(next) && next.nodeName === node.nodeName;
    const was = keyOf(node) ? keyed.get(keyOf(node)) : like && next;
    if (was && was === next) next = next.nextSibling;
    else old.insertBefore(was || node, next);
    if (was && !was.isEqualNode(node)) update(was, node);
  }
  while (next?.nextSibling) next.nextSibling.remove();
  next?.remove();
}

function update(was, node) {
  if (!(node instanceof Element)) {
    was.data = node.data;
    return;
  }
  for (const name of was.getAttributeNames()) if (!node.hasAttribute(name)) was.removeAttribute(name);
  for (const {name, value} of node.attributes) was.setAttribute(name, value);
  patch(was, node);
}

/** Calls back with the clicked descendant of `id` that matches `selector`. */
export function onClick(id, selector, act) {
  byId(id).addEventListener("click", event => {
    const target = event.target.closest(selector);
    if (target) act(target);
  });
}

export function press(id, value) {
  for (const button of byId(id).children) button.ariaPressed = button.value === String(value);
}
