// The report's map: what its colours mean, and the controls that choose them. speed_map.py makes its data.

import { RoadMap, Roads, unpack } from "road-map";

const SLOW_TO_FAST = ["#e5383b", "#f3722c", "#f9a03f", "#f9d65c", "#b5de7a", "#5fd3a7", "#45b8dd"];
const DELAY_BOUNDS = [10, 25, 50, 75, 100, 150];  // per cent longer than at the road's quickest hour
const MOST_SUGGESTIONS = 20;

const element = (id) => document.getElementById(id);
const data = JSON.parse(element("map-data").textContent);
const [roads, kmh, driven] = await Promise.all([Roads.unpack(data.roads), unpack(data.kmh), unpack(data.driven)]);
const speed = (road, day = shown.day, hour = shown.hour) => kmh[(day * 24 + hour) * roads.count + road];
const topSpeed = new Uint8Array(roads.count);
kmh.forEach((value, index) => { if (value > topSpeed[index % roads.count]) topSpeed[index % roads.count] = value; });

// ---- What the colours mean

/** Six round speeds that divide this map's daytime traffic, be it of a city centre or of motorways. */
function speedBounds() {
  const speeds = roads.sample(3000).flatMap((road) => [8, 12, 17].map((hour) => speed(road, 0, hour))).sort((a, b) => a - b);
  const unit = speeds[speeds.length >> 1] < 35 ? 2 : 5;
  let last = 0;
  return [0.08, 0.22, 0.4, 0.6, 0.78, 0.92].map((share) => {
    last = Math.max(last + unit, unit * Math.round(speeds[Math.floor(share * speeds.length)] / unit));
    return last;
  });
}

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
// A road's band is the number of `bounds` that its `value` has reached.
const MODES = {
  speed: {
    colours: SLOW_TO_FAST, bounds: speedBounds(), unit: "km/h", value: (road) => speed(road),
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

function showLegend({ colours, bounds, unit }) {
  element("unit").textContent = unit;
  element("bands").replaceChildren(...colours.map((colour, index) => {
    const band = document.createElement("i");
    band.style.borderColor = colour;
    if (index) band.appendChild(document.createElement("b")).textContent = bounds[index - 1];
    return band;
  }));
}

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
    band: (road) => mode.bounds.findLastIndex((bound) => mode.value(road) >= bound) + 1,
    isDim: (road) => isTimed && driven[road] === 0,
    describe,
  });
}

/** The names that hold the text, shortest first, so that one typed in full leads. */
function namesLike(text) {
  const wanted = text.trim().toLowerCase();
  return wanted ? roads.names.filter((name) => name.toLowerCase().includes(wanted)).sort((a, b) => a.length - b.length) : [];
}

const search = element("search");
search.oninput = () => {
  search.setCustomValidity("");
  element("streets").replaceChildren(...namesLike(search.value).slice(0, MOST_SUGGESTIONS).map((name) => new Option(name, name)));
};
search.onchange = () => {
  const [name] = namesLike(search.value);
  const parts = roads.sample(roads.count).filter((road) => roads.name(road) === name);
  if (parts.length) map.goTo(parts[parts.length >> 1]);
  else if (search.value) search.setCustomValidity("No street on this map has that name.");
  search.reportValidity();
};
element("hour").oninput = (event) => show({ hour: Number(event.target.value) });
for (const button of element("modes").children) button.onclick = () => show({ mode: button.value });
for (const button of element("days").children) button.onclick = () => show({ day: Number(button.value) });

show({});
document.querySelector("canvas").dataset.ready = "true";
