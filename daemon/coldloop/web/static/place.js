// Where the reader is: a view, a CDU and a moment. All of it is in the URL, so it can be sent.

export const place = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

export function moment() {
  const {tick, time} = place();
  return tick ? {tick} : time ? {time} : {};
}

export const isPast = () => Object.keys(moment()).length > 0;

/** The address of this place with some parts changed. A null takes its part out. */
export function link(changes) {
  const parts = Object.entries({...place(), ...changes}).filter(([, value]) => value != null);
  return `#${new URLSearchParams(parts)}`;
}

export const go = changes => { location.hash = link(changes); };
export const goToTick = tick => go({tick, time: null, view: null});
export const cduLink = cdu => link({cdu, view: null});
