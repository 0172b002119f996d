// Trends of the hall or of one CDU. Plotly is given numbers and fixed names only.

import {byId, el, show} from "./dom.js";
import {dateTime} from "./format.js";
import {goToTick} from "./place.js";

const COLOURS = ["#2f86d6", "#9b6fd0", "#2a9d8f", "#c99a2e", "#8a97a5"];
const HOTTEST = "#e2633c", SHADE = "#8a97a544";
const MARKS = {trip: ["#d8392b", "diamond"], guard: ["#e0a010", "square"], "slew etc.": ["#8a97a5", "circle"], fallback: ["#9b6fd0", "square"]};
/** A click this many points from a peak means the peak. */
const REACH = 3;

/** The rows in order, with a null wherever the journal has a break, so no line crosses an outage. */
const rows = ({time, breaks}) => time.flatMap((_, n) => breaks.includes(n) ? [null, n] : [n]);

const colourOf = line => line.is_peak ? HOTTEST : COLOURS[line.colour];

function lines(trend, chart, points) {
  return chart.lines.map(line => ({
    ...points(line.is_peak ? trend.peak_time : trend.time, line.values),
    name: line.name, yaxis: line.right ? "y2" : "y", mode: "lines", hovertemplate: `%{y:,.1f} ${line.unit}`,
    line: {color: colourOf(line), width: rem() / 8, dash: line.asked ? "dot" : "solid"},
  }));
}

function marks(trend, points) {
  return Object.entries(trend.marks).reverse().map(([name, shares], height) => ({
    ...points(trend.time, shares.map(share => share ? height : null)), name, mode: "markers", hovertemplate: `${name}<extra></extra>`,
    marker: {color: MARKS[name][0], symbol: MARKS[name][1], size: rem() / (name === "trip" ? 2 : 3)},
  }));
}

const rem = () => parseFloat(getComputedStyle(document.documentElement).fontSize);

/** An axis spans at least 1 either side of its first line, so that a steady value looks steady. */
function steady(chart, right) {
  const value = chart.lines.find(line => line.right === right)?.values.findLast(each => each != null);
  return chart.from_zero ? {rangemode: "tozero"} : value == null ? {} : {autorangeoptions: {include: [value - 1, value + 1]}};
}

function layout(trend, chart, chosen) {
  const style = getComputedStyle(document.body);
  const [color, gridcolor, bgcolor] = ["--quiet", "--line", "--card"].map(name => style.getPropertyValue(name));
  const axis = more => ({gridcolor, zeroline: false, fixedrange: true, nticks: 5, ...more});
  const upright = (from, to, more) => ({yref: "paper", y0: 0, y1: 1, x0: dateTime(from), x1: dateTime(to), ...more});
  const levels = chart?.levels ?? [], names = Object.keys(trend.marks).reverse();
  return {
    margin: {l: 4.3 * rem(), r: 3.4 * rem(), t: 2, b: (chart ? 0.3 : 2.6) * rem()}, paper_bgcolor: "transparent", plot_bgcolor: "transparent",
    font: {family: style.fontFamily, size: 0.8 * rem(), color}, hovermode: "x unified", hoverdistance: -1, hoverlabel: {bgcolor}, dragmode: false, showlegend: false,
    xaxis: axis({type: "date", nticks: innerWidth < 600 ? 4 : 8, showticklabels: !chart, hoverformat: "%d %b %H:%M:%S", range: trend.range.map(dateTime)}),
    yaxis: axis(chart ? steady(chart, false) : {range: [-0.6, names.length - 0.4], nticks: 0, tickvals: names.map((_, n) => n), ticktext: names}),
    yaxis2: axis({overlaying: "y", side: "right", showgrid: false, tickmode: "auto", ...chart && steady(chart, true)}),
    shapes: [
      ...trend.with_bms.map(([from, to]) => upright(from, to, {type: "rect", name: "bms", layer: "below", fillcolor: SHADE, line: {width: 0}})),
      ...levels.map(({y}) => ({type: "line", xref: "paper", x0: 0, x1: 1, y0: y, y1: y, line: {width: 1, dash: "dash", color}})),
      ...chosen ? [upright(chosen, chosen, {type: "line", line: {color: COLOURS[0]}})] : [],
    ],
    annotations: levels.map(level => ({...level, xref: "paper", x: 1, xanchor: "left", showarrow: false})),
  };
}

function legend(chart) {
  const key = line => el("span", el(`i.${line.asked ? "asked" : ""}`, {style: `border-color: ${colourOf(line)}`}),
    `${line.name}${line.right ? `, ${line.unit} (right)` : ""}`);
  return chart && [el("strong", chart.title), chart.lines.map(key)];
}

function clicked(trend, row) {
  const peaks = trend.charts.temperatures.lines.find(line => line.is_peak)?.values ?? [];
  const near = Array.from({length: 2 * REACH + 1}, (_, n) => row - REACH + n);
  const highest = near.reduce((best, n) => peaks[n] > peaks[best] ? n : best, row);
  const best = Math.abs(highest - row) < REACH ? highest : row;
  goToTick(trend.peak_tick[best] ?? trend.tick[best]);
}

let shown;

/** `chosen` is the time of the past moment that the page shows, if it does. */
export async function showTrends(trend, chosen) {
  if (!window.Plotly) await new Promise(loaded => byId("plotly").addEventListener("load", loaded));
  const order = rows(shown = trend);
  const points = (times, values) => ({
    x: order.map(n => n == null ? null : dateTime(times[n] ?? trend.time[n])), y: order.map(n => values[n] ?? null), customdata: order,
  });
  byId("shade-key").hidden = !trend.with_bms.length;
  for (const name of ["temperatures", "setpoints", "power", "marks"]) {
    const chart = trend.charts[name], plot = byId(`trend-${name}`), first = !plot.data;
    plot.hidden = chart?.lines.length === 0;
    if (chart) show(`legend-${name}`, !plot.hidden && legend(chart));
    if (plot.hidden || !plot.offsetWidth) continue;
    const size = {width: plot.clientWidth, height: plot.clientHeight};
    await Plotly.react(plot, chart ? lines(trend, chart, points) : marks(trend, points), {...layout(trend, chart, chosen), ...size}, {displayModeBar: false});
    if (first) plot.on("plotly_click", event => clicked(shown, event.points[0].customdata));
  }
}
