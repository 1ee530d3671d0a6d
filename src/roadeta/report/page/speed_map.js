// The report's map: what its colours mean, and the controls that choose them. speed_map.py makes its data.

import { SLOW_TO_FAST, bandOf, searchStreets, showLegend, speedBounds } from "map-controls";
import { RoadMap, Roads, unpack } from "road-map";

const DELAY_BOUNDS = [10, 25, 50, 75, 100, 150];  // per cent longer than at the road's quickest hour

const element = (id) => document.getElementById(id);
const data = JSON.parse(element("map-data").textContent);
const [roads, kmh, driven] = await Promise.all([Roads.unpack(data.roads), unpack(data.kmh), unpack(data.driven)]);
const speed = (road, day = shown.day, hour = shown.hour) => kmh[(day * 24 + hour) * roads.count + road];
const topSpeed = new Uint8Array(roads.count);
kmh.forEach((value, index) => { if (value > topSpeed[index % roads.count]) topSpeed[index % roads.count] = value; });

// ---- What the colours mean

const daytimeSpeeds = roads.sample(3000).flatMap((road) => [8, 12, 17].map((hour) => speed(road, 0, hour)));

function slowestHour() {
  const some = roads.sample(5000);
  const totals = Array.from({ length: 24 }, (_, hour) => some.reduce((sum, road) => sum + speed(road, 0, hour), 0));
  return totals.indexOf(Math.min(...totals));
}

const delay = (road) => Math.round(100 * (topSpeed[road] / speed(road) - 1));
const clock = () => `${String(shown.hour).padStart(2, "0")}:30`;
const [THIN, OFTEN] = data.passes;
const DRIVEN = [`under ${THIN} times`, `${THIN} to ${OFTEN - 1} times`, `${OFTEN} times or more`];
const DIM = `Dim roads were driven ${DRIVEN[0]} in training, so their speeds are less sure.`;
const MODES = {
  speed: {
    colours: SLOW_TO_FAST, bounds: speedBounds(daytimeSpeeds), unit: "km/h", value: (road) => speed(road),
    caption: (when) => `Usual speeds on ${when}, waits at junctions included. ${DIM}`,
  },
  delay: {
    colours: SLOW_TO_FAST.toReversed(), bounds: DELAY_BOUNDS, unit: "% longer", value: delay,
    caption: (when) => `How much longer each road takes on ${when} than at its quickest hour. ${DIM}`,
  },
  data: {
    colours: ["#f3722c", "#f9d65c", "#45b8dd"], bounds: data.passes, unit: "times driven",
    value: (road) => [0, THIN, OFTEN][driven[road]],
    caption: () => "How often each road was driven in the training data, all days and hours together. "
      + "The more often, the surer its speed.",
  },
};
const shown = { mode: "speed", day: 0, hour: slowestHour() };

function describe(road) {
  const lines = [
    `${speed(road)} km/h on ${data.days[shown.day]} at ${clock()}`,
    shown.mode === "delay" ? `${delay(road)}% longer than at its quickest` : `${topSpeed[road]} km/h at its quickest`,
    `Driven ${DRIVEN[driven[road]]}`,
  ];
  return lines.slice(shown.mode === "data" ? -1 : 0).join("\n");
}

// ---- Controls

const map = new RoadMap(element("roads"), roads);

function show(change) {
  Object.assign(shown, change);
  const mode = MODES[shown.mode], isTimed = shown.mode !== "data";
  const caption = mode.caption(`a ${data.days[shown.day]} at ${clock()}`);
  element("caption").textContent = caption;
  element("hour").value = shown.hour;
  element("clock").textContent = element("hour").ariaValueText = clock();
  element("days").disabled = element("time").disabled = !isTimed;
  for (const [group, value] of [["modes", shown.mode], ["days", shown.day]]) {
    for (const button of element(group).children) button.ariaPressed = button.value === String(value);
  }
  showLegend(mode);
  map.paint({
    label: caption,
    colours: mode.colours,
    band: (road) => bandOf(mode.value(road), mode.bounds),
    isDim: (road) => isTimed && driven[road] === 0,
    describe,
  });
}

searchStreets(element("search"), roads, map);
element("hour").oninput = (event) => show({ hour: Number(event.target.value) });
for (const button of element("modes").children) button.onclick = () => show({ mode: button.value });
for (const button of element("days").children) button.onclick = () => show({ day: Number(button.value) });

show({});
document.querySelector("canvas").dataset.ready = "true";
