// Times, counts and colours. Measured amounts arrive as text, rounded once, by the server.

export const display = {unit: localStorage.unit, zone: Intl.DateTimeFormat().resolvedOptions().timeZone};

export const count = value => value.toLocaleString("en");
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const words = code => code.replaceAll("_", " ");
export const cduName = name => /^cdu/i.test(name) ? name : `CDU ${name}`;

const formats = {};

/** As 2026-01-31 23:59:59, which is how Swedish writes it. */
export function dateTime(epoch) {
  formats[display.zone] ??= new Intl.DateTimeFormat("sv", {dateStyle: "short", timeStyle: "medium", timeZone: display.zone});
  return formats[display.zone].format(1000 * epoch);
}

export const clock = epoch => dateTime(epoch).slice(11);

/** With its date, unless that is the date of `now`. */
export const when = (epoch, now) => (dateTime(epoch).slice(0, 10) === dateTime(now).slice(0, 10) ? clock : dateTime)(epoch);

/** Only what needs a look is in a strong colour. Temperatures are in kelvin. */
export function colour(k, {target, ceiling, trip}) {
  if (k == null) return "var(--unknown)";
  const high = Math.min(ceiling.k, trip.k - 0.5), low = Math.min(target?.k ?? high - 10, high - 1);
  const stops = [
    [low - 10, [126, 178, 228]], [low, [168, 214, 205]], [(low + 3 * high) / 4, [232, 226, 160]],
    [high, [247, 176, 70]], [trip.k, [244, 96, 84]],
  ];
  const next = stops.findIndex(([at]) => at >= k);
  if (next <= 0) return `rgb(${stops.at(next)[1]})`;
  const [[start, from], [end, to]] = stops.slice(next - 1);
  return `rgb(${from.map((part, n) => Math.round(part + (to[n] - part) * (k - start) / (end - start)))})`;
}
