// Numbers arrive in SI units, and null means unknown.

export const display = {unit: "C"};

const UNKNOWN = "–";
const formats = [0, 1, 2].map(n => new Intl.NumberFormat("en", {minimumFractionDigits: n, maximumFractionDigits: n}));

export const number = (value, digits = 0) => value == null ? UNKNOWN : formats[digits].format(value);
export const unit = () => `°${display.unit}`;
export const inUnit = k => k == null ? null : display.unit === "F" ? k * 1.8 - 459.67 : k - 273.15;
export const degrees = k => number(inUnit(k), 1);
export const temperature = k => k == null ? UNKNOWN : `${degrees(k)} ${unit()}`;
export const percent = share => number(share == null ? null : 100 * share);
export const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const words = code => code.replaceAll("_", " ");
export const cduName = name => /^\d+$/.test(name) ? `CDU ${name}` : name;

export function power(w) {
  if (w == null) return UNKNOWN;
  return w >= 1e6 ? `${number(w / 1e6, 2)} MW` : `${number(w / 1e3, w < 1e5 ? 1 : 0)} kW`;
}

/** The browser's local time, as 2026-01-31T23:59:59. */
export function local(epoch) {
  const date = new Date(1000 * epoch);
  return new Date(date - 60000 * date.getTimezoneOffset()).toISOString().slice(0, 19);
}

export const clock = epoch => local(epoch).slice(11);
export const dateTime = epoch => local(epoch).replace("T", " ");

// A temperature in °C, or a span of them, unless the words around it make it a difference.
const CELSIUS = /(?<!\b(?:by|within) (?:about )?|[\d.+±–-])(-?[\d.]*\d(?:–[\d.]*\d)?) ?°C(?! (?:above|below|over|under|warmer|cooler|hotter|colder|higher|lower)\b)/g;

/** Recorded sentences are in °C. They are kept as they are, with °F beside each temperature. */
export function sentence(text) {
  if (display.unit === "C") return text;
  const converted = span => span.split("–").map(celsius => degrees(Number(celsius) + 273.15)).join("–");
  return text.replace(CELSIUS, (all, span) => `${all} (${converted(span)} °F)`);
}

/** The stops of the temperature scale. Only what needs a look is in a strong colour. */
export function stops(tick) {
  const ceiling = Math.min(tick.objective.ceiling_k, tick.trip_k - 0.5);
  const target = Math.min(tick.objective.target_k, ceiling - 1);
  return [
    [target - 10, [126, 178, 228]], [target, [168, 214, 205]], [(target + 3 * ceiling) / 4, [232, 226, 160]],
    [ceiling, [247, 176, 70]], [tick.trip_k, [244, 96, 84]],
  ];
}

export function colour(k, scale) {
  if (k == null) return "var(--unknown)";
  const next = scale.findIndex(([at]) => at >= k);
  if (next <= 0) return `rgb(${scale.at(next)[1]})`;
  const [[low, from], [high, to]] = scale.slice(next - 1);
  return `rgb(${from.map((part, n) => Math.round(part + (to[n] - part) * (k - low) / (high - low)))})`;
}
