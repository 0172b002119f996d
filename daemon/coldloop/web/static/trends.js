// Trends of temperatures, setpoints and power. Plotly is given numbers and fixed names only.

import {byId} from "./dom.js";
import {inUnit, local, unit} from "./format.js";

const same = value => value;
let powerUnit = "kW";
const inPowerUnit = w => w == null ? null : w / (powerUnit === "MW" ? 1e6 : 1e3);

// A line: its column, name, colour, axis and conversion.
const LINES = [
  ["peak_k", "hottest", "#e2633c", "y", inUnit], ["mean_k", "mean", "#2a9d8f", "y", inUnit],
  ["supply_k", "supply", "#2f86d6", "y2", inUnit], ["tower_k", "tower", "#9b6fd0", "y2", inUnit],
  ["wet_bulb_k", "wet bulb", "#8a97a5", "y2", inUnit], ["dp_kpa", "pressure", "#c99a2e", "y4", same],
  ["fan_power_w", "fans", "#2f86d6", "y3", inPowerUnit], ["pump_power_w", "pumps", "#2a9d8f", "y3", inPowerUnit],
  ["it_power_w", "load", "#8a97a5", "y5", inPowerUnit],
];
const LEGENDS = {y: "legend", y2: "legend2", y4: "legend2", y3: "legend3", y5: "legend3"};
// Each axis on the right, and the one on the left that it lies over.
const OVER = {y4: "y2", y5: "y3"};
const DOMAINS = [[0.72, 0.95], [0.42, 0.64], [0.11, 0.34], [0, 0.075]];
const SETPOINTS = {supply_k: "supply", dp_kpa: "dp", tower_k: "tower"};

/** A break wherever the journal has one, so that no line is drawn through an outage. */
function rows({time}) {
  const gaps = time.slice(1).map((at, n) => at - time[n]).sort((a, b) => a - b);
  const longest = 5 * gaps[gaps.length >> 1];
  return time.flatMap((at, n) => at - time[n - 1] > longest ? [null, n] : [n]);
}

function traces(trend, tick) {
  const order = rows(trend);
  const column = (name, convert) => order.map(n => n == null ? null : convert(trend[name][n]));
  const shared = {x: column("time", local), customdata: column("tick", same)};
  const offered = key => !(key in SETPOINTS) || tick.actuators.includes(SETPOINTS[key]);
  const known = LINES.filter(([key]) => offered(key) && trend[key].some(value => value != null));
  const lines = known.map(([key, name, color, own, convert]) => {
    // Over an axis with no line of its own, Plotly would stretch this one across the whole figure.
    const right = known.some(line => line[3] === OVER[own]), yaxis = right ? own : OVER[own] ?? own;
    return {
      ...shared, y: column(key, convert), name: right ? `${name} (right)` : name, yaxis, legend: LEGENDS[yaxis], mode: "lines",
      line: {color, width: 1.6, dash: color === "#8a97a5" ? "dot" : "solid"},
    };
  });
  const marks = [["interventions", "guard", "#e0a010", 1], ["fallback", "fallback", "#d8392b", 0]]
    .map(([key, name, color, height]) => ({
      ...shared, y: column(key, count => count ? height : null), name, yaxis: "y6", mode: "markers", showlegend: false,
      marker: {color, size: 4, symbol: "square"}, hovertemplate: `${name}<extra></extra>`,
    }));
  return [...lines, ...marks];
}

/** An axis spans at least 1 either side of its first line, so that a steady value looks steady. */
function steady(lines, yaxis) {
  const value = lines.find(line => line.yaxis === yaxis)?.y.findLast(each => each != null);
  return value == null ? {} : {autorangeoptions: {include: [value - 1, value + 1]}};
}

function layout({time}, lines, tick, isPast) {
  const style = getComputedStyle(document.body);
  const [color, gridcolor, bgcolor] = ["--quiet", "--line", "--card"].map(name => style.getPropertyValue(name));
  const axis = more => ({gridcolor, zeroline: false, fixedrange: true, hoverformat: ",.1f", nticks: 4, ...more});
  const beside = (overlaying, more) => axis({overlaying, side: "right", showgrid: false, tickmode: "auto", ...more});
  const legend = (text, row) => ({
    orientation: "h", x: 0, y: DOMAINS[row][1], yanchor: "bottom", title: {text: `<b>${text}</b>`}, bgcolor: "transparent",
  });
  const levels = [["ceiling", tick.objective.ceiling_k], ["target", tick.objective.target_k]]
    .slice(0, tick.objective.kind === "track" ? 2 : 1).map(([text, k]) => ({text, y: inUnit(k)}));
  const dashed = ({y}) => ({type: "line", xref: "paper", x0: 0, x1: 1, y0: y, y1: y, line: {width: 1, dash: "dash", color}});
  const chosen = {type: "line", yref: "paper", y0: 0, y1: 1, x0: local(tick.time), x1: local(tick.time), line: {color: "#2f86d6"}};
  return {
    margin: {l: 52, r: 52, t: 8, b: 36}, paper_bgcolor: "transparent", plot_bgcolor: "transparent",
    font: {family: style.fontFamily, size: 11, color}, hovermode: "x unified", hoverlabel: {bgcolor}, dragmode: false,
    uirevision: "kept", showlegend: true,
    xaxis: {
      type: "date", anchor: "y6", gridcolor, fixedrange: true, hoverformat: "%d %b %H:%M:%S",
      range: time.length > 1 ? [local(time[0]), local(time.at(-1))] : undefined,
    },
    yaxis: axis({domain: DOMAINS[0]}), yaxis2: axis({domain: DOMAINS[1], ...steady(lines, "y2")}),
    yaxis3: axis({domain: DOMAINS[2], rangemode: "tozero"}),
    yaxis4: beside(OVER.y4, steady(lines, "y4")), yaxis5: beside(OVER.y5, {rangemode: "tozero"}),
    yaxis6: axis({domain: DOMAINS[3], range: [-0.5, 1.5], tickvals: [0, 1], ticktext: ["fallback", "guard"]}),
    legend: legend(`Branches, ${unit()}`, 0), legend2: legend(`Setpoints, ${unit()} and kPa`, 1), legend3: legend(`Power, ${powerUnit}`, 2),
    shapes: [...levels.map(dashed), ...(isPast ? [chosen] : [])],
    annotations: levels.map(level => ({...level, xref: "paper", x: 1, xanchor: "left", showarrow: false})),
  };
}

export async function showTrends(trend, tick, isPast, choose) {
  if (!window.Plotly) await new Promise(loaded => byId("plotly").addEventListener("load", loaded));
  powerUnit = tick.hall.names.length > 50 ? "MW" : "kW";
  const plot = byId("trends"), first = !plot.data, lines = traces(trend, tick);
  await Plotly.react(plot, lines, layout(trend, lines, tick, isPast), {responsive: true, displayModeBar: false});
  if (first) plot.on("plotly_click", event => choose(event.points[0].customdata));
}
