// Builds the page from elements and text nodes, never from markup, so that text stays text.

export const byId = id => document.getElementById(id);

/** `el("td.quiet", {title: "…"}, children…)`. The attributes are optional. */
export function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  if (classes.length) node.className = classes.join(" ");
  if (children[0]?.constructor === Object) {
    for (const [name, value] of Object.entries(children.shift())) {
      if (value !== null && value !== false) node.setAttribute(name, value);
    }
  }
  node.append(...present(children));
  return node;
}

const present = children => children.flat(Infinity).filter(child => child || child === 0);

/** Changes only what differs, so that a click, a focus or a selection outlives each second. */
export function show(id, ...children) {
  const fresh = document.createElement("div");
  fresh.append(...present(children));
  patch(byId(id), fresh);
}

function patch(old, fresh) {
  const wanted = [...fresh.childNodes];
  while (old.childNodes.length > wanted.length) old.lastChild.remove();
  const existing = [...old.childNodes];
  wanted.forEach((node, place) => {
    const was = existing[place];
    if (!was) old.append(node);
    else if (was.isEqualNode(node)) return;
    else if (was.nodeName !== node.nodeName || !(node instanceof Element)) was.replaceWith(node);
    else {
      for (const name of was.getAttributeNames()) if (!node.hasAttribute(name)) was.removeAttribute(name);
      for (const {name, value} of node.attributes) was.setAttribute(name, value);
      patch(was, node);
    }
  });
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
