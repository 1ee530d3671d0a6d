// The report's map. Roads are drawn once into an off-screen picture; a drag or zoom moves that, and redraws at rest.

const SLOW_TO_FAST = ["#e5383b", "#f3722c", "#f9a03f", "#f9d65c", "#b5de7a", "#5fd3a7", "#45b8dd"];
const DELAY_STEPS = [10, 25, 50, 75, 100, 150];  // per cent longer than at the road's quickest hour
const LINE_WIDTHS = [2.0, 1.6, 1.25, 0.85];
const THIN_OPACITY = 0.3;
const REST_MS = 90;
const HOVER_PIXELS = 9;

const element = (id) => document.getElementById(id);
const data = JSON.parse(element("map-data").textContent);
const canvas = document.querySelector("#map canvas");
const picture = document.createElement("canvas");

async function unpack(packed, ArrayType) {
  const arrays = {};
  for (const [name, text] of Object.entries(packed)) {
    const binary = atob(text);
    const bytes = new Uint8Array(binary.length).map((_, index) => binary.charCodeAt(index));
    const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
    arrays[name] = new ArrayType(await new Response(stream).arrayBuffer());
  }
  return arrays;
}

function runningTotal(steps, ArrayType, unit = 1) {
  let total = 0;
  return new ArrayType(steps).map((step) => (total += step) * unit);
}

const roads = { ...(await unpack(data.wide, Int32Array)), ...(await unpack(data.bytes, Uint8Array)) };
const count = data.shown;
const east = runningTotal(roads.eastSteps, Float64Array, 0.1);
const south = runningTotal(roads.northSteps, Float64Array, -0.1);
const stop = runningTotal(roads.pointCounts, Int32Array);
const start = (road) => stop[road] - roads.pointCounts[road];
const speed = (road, day, hour) => roads.kmh[(day * 24 + hour) * count + road];
const topSpeed = new Uint8Array(count);
roads.kmh.forEach((kmh, index) => { if (kmh > topSpeed[index % count]) topSpeed[index % count] = kmh; });

// ---- What the colours mean

function sample(size) {
  const stride = Math.ceil(count / size);
  return Array.from({ length: Math.ceil(count / stride) }, (_, index) => index * stride);
}

/** Six round speeds that divide this map's daytime traffic, be it of a city centre or of motorways. */
function speedSteps() {
  const speeds = sample(3000).flatMap((road) => [8, 12, 17].map((hour) => speed(road, 0, hour))).sort((a, b) => a - b);
  const unit = speeds[speeds.length >> 1] < 35 ? 2 : 5;
  let last = 0;
  return [0.08, 0.22, 0.4, 0.6, 0.78, 0.92].map((share) => {
    last = Math.max(last + unit, unit * Math.round(speeds[Math.floor(share * speeds.length)] / unit));
    return last;
  });
}

function slowestHour() {
  const some = sample(5000);
  const totals = Array.from({ length: 24 }, (_, hour) => some.reduce((sum, road) => sum + speed(road, 0, hour), 0));
  return totals.indexOf(Math.min(...totals));
}

const band = (value, steps) => steps.reduce((passed, step) => passed + (value >= step), 0);
const delay = (road) => 100 * (topSpeed[road] / speed(road, shown.day, shown.hour) - 1);
const SPEED_STEPS = speedSteps();
const [THIN, WELL] = data.passes;
const MODES = {
  speed: {
    colours: SLOW_TO_FAST,
    labels: [`<${SPEED_STEPS[0]}`, ...SPEED_STEPS.slice(0, -1), `${SPEED_STEPS.at(-1)}+ km/h`],
    band: (road) => band(speed(road, shown.day, shown.hour), SPEED_STEPS),
  },
  delay: {
    colours: SLOW_TO_FAST.toReversed(),
    labels: [0, ...DELAY_STEPS.slice(0, -1), `${DELAY_STEPS.at(-1)}+% longer`],
    band: (road) => band(delay(road), DELAY_STEPS),
  },
  data: {
    colours: ["#f3722c", "#f9d65c", "#45b8dd"],
    labels: [`driven under ${THIN} times`, `${THIN} to ${WELL - 1}`, `${WELL} or more`],
    band: (road) => roads.driven[road],
  },
};
const shown = { mode: "speed", day: 0, hour: slowestHour() };

// ---- Drawing. A view puts the point (x, y), in metres, at the top left, with `scale` pixels to a metre.

let view, pictureView, wholeMap, restTimer;

function fit() {
  const middle = (values) => {
    const sorted = Float64Array.from(sample(20000), (road) => values[start(road)]).sort();
    const margin = Math.floor(sorted.length / 1000);  // one stray road should not shrink the town
    return [sorted[margin], sorted[sorted.length - 1 - margin]];
  };
  const [[left, right], [top, bottom]] = [middle(east), middle(south)];
  const { clientWidth: width, clientHeight: height } = canvas;
  const scale = 0.95 * Math.min(width / Math.max(right - left, 200), (height - 36) / Math.max(bottom - top, 200));
  wholeMap = { x: (left + right - width / scale) / 2, y: (top + bottom - (height + 36) / scale) / 2, scale };
  view = wholeMap;
}

function isInView(road) {
  const [right, bottom] = [view.x + canvas.clientWidth / view.scale, view.y + canvas.clientHeight / view.scale];
  let sides = 15;  // a bit for each edge of the view that all points so far lie beyond
  for (let point = start(road); point < stop[road] && sides; point++) {
    const x = east[point], y = south[point];
    sides &= (x < view.x) | ((x > right) << 1) | ((y < view.y) << 2) | ((y > bottom) << 3);
  }
  return !sides;
}

/** Calls `visit(x, y, isFirst)` with each point's pixel. The directions of a two-way road lie side by side. */
function trace(road, width, visit) {
  const first = start(road), last = stop[road] - 1, shift = roads.twoWay[road] * 0.58 * width;
  for (let point = first; point <= last; point++) {
    const before = Math.max(point - 1, first), after = Math.min(point + 1, last);
    const dx = east[after] - east[before], dy = south[after] - south[before];
    const aside = shift / (Math.sqrt(dx * dx + dy * dy) || 1);
    visit((east[point] - view.x) * view.scale - dy * aside, (south[point] - view.y) * view.scale + dx * aside, point === first);
  }
}

const lineWidth = (narrowness) => LINE_WIDTHS[narrowness] * Math.min(Math.max(3.4 * Math.sqrt(view.scale), 0.5), 3.5);
let inView = [];

function redraw() {
  const ratio = window.devicePixelRatio, mode = MODES[shown.mode];
  for (const surface of [canvas, picture]) {
    [surface.width, surface.height] = [canvas.clientWidth * ratio, canvas.clientHeight * ratio];
  }
  const context = picture.getContext("2d");
  context.scale(ratio, ratio);
  context.lineJoin = "round";
  inView = sample(count).filter(isInView);
  const isThin = (road) => shown.mode !== "data" && roads.driven[road] === 0;
  // Roads that look alike are stroked together: thin data first, and then from narrow to wide.
  const layers = Map.groupBy(inView, (road) => 100 * !isThin(road) + 10 * (9 - roads.narrowness[road]) + mode.band(road));
  for (const [, alike] of [...layers].sort(([a], [b]) => a - b)) {
    const width = lineWidth(roads.narrowness[alike[0]]);
    context.lineWidth = width;
    context.strokeStyle = mode.colours[mode.band(alike[0])];
    context.globalAlpha = isThin(alike[0]) ? THIN_OPACITY : 1;
    context.beginPath();
    for (const road of alike) trace(road, width, (x, y, isFirst) => (isFirst ? context.moveTo(x, y) : context.lineTo(x, y)));
    context.stroke();
  }
  pictureView = view;
  showPicture();
}

function showPicture() {
  const context = canvas.getContext("2d"), pixels = view.scale * window.devicePixelRatio;
  const growth = view.scale / pictureView.scale;
  context.clearRect(0, 0, canvas.width, canvas.height);
  context.drawImage(
    picture, (pictureView.x - view.x) * pixels, (pictureView.y - view.y) * pixels,
    picture.width * growth, picture.height * growth,
  );
}

function moveTo(next) {
  view = next;
  element("tip").hidden = true;
  showPicture();
  clearTimeout(restTimer);
  restTimer = setTimeout(redraw, REST_MS);
}

function pan(right, down) {
  moveTo({ ...view, x: view.x - right / view.scale, y: view.y - down / view.scale });
}

function zoom(factor, x = canvas.clientWidth / 2, y = canvas.clientHeight / 2) {
  const scale = Math.min(Math.max(view.scale * factor, wholeMap.scale / 4), 8);
  moveTo({ x: view.x + x / view.scale - x / scale, y: view.y + y / view.scale - y / scale, scale });
}

// ---- Controls

function show(change) {
  Object.assign(shown, change);
  element("hour").value = shown.hour;
  element("clock").value = `${String(shown.hour).padStart(2, "0")}:30`;
  for (const [group, value] of [["modes", shown.mode], ["days", shown.day]]) {
    for (const button of element(group).children) button.ariaPressed = button.value === String(value);
  }
  const { colours, labels } = MODES[shown.mode];
  element("legend").replaceChildren(...labels.map((label, index) => {
    const swatch = document.createElement("span");
    swatch.textContent = label;
    swatch.style.borderColor = colours[index];
    return swatch;
  }));
  redraw();
}

function roadAt(x, y) {
  let nearest, least = HOVER_PIXELS ** 2, fromX, fromY;
  for (const road of inView) {
    trace(road, lineWidth(roads.narrowness[road]), (toX, toY, isFirst) => {
      if (!isFirst) {
        const dx = toX - fromX, dy = toY - fromY;
        const along = Math.min(Math.max(((x - fromX) * dx + (y - fromY) * dy) / (dx * dx + dy * dy || 1), 0), 1);
        const squared = (fromX + along * dx - x) ** 2 + (fromY + along * dy - y) ** 2;
        if (squared < least) [nearest, least] = [road, squared];
      }
      fromX = toX;
      fromY = toY;
    });
  }
  return nearest;
}

function describe(x, y) {
  const road = roadAt(x, y), tip = element("tip");
  tip.hidden = road === undefined;
  if (tip.hidden) return;
  tip.firstChild.textContent = data.names[roads.name[road]] || "Unnamed road";
  tip.lastChild.textContent = `${speed(road, shown.day, shown.hour)} km/h; ${topSpeed[road]} at its quickest\n`
    + ["Thin data", "Some data", "Well driven"][roads.driven[road]];
  tip.style.left = `${Math.min(x + 14, canvas.clientWidth - tip.offsetWidth - 8)}px`;
  tip.style.top = `${y + 16}px`;
}

const KEYS = {
  ArrowLeft: () => pan(60, 0), ArrowRight: () => pan(-60, 0), ArrowUp: () => pan(0, 60), ArrowDown: () => pan(0, -60),
  "+": () => zoom(1.6), "-": () => zoom(1 / 1.6),
};
canvas.onkeydown = (event) => {
  if (!(event.key in KEYS) || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  KEYS[event.key]();
};
canvas.onpointerdown = (event) => {
  canvas.setPointerCapture(event.pointerId);
  describe(event.offsetX, event.offsetY);
};
canvas.onpointermove = (event) => (event.buttons ? pan(event.movementX, event.movementY) : describe(event.offsetX, event.offsetY));
canvas.onmouseleave = () => { element("tip").hidden = true; };
canvas.ondblclick = (event) => zoom(2, event.offsetX, event.offsetY);
canvas.addEventListener("wheel", (event) => {
  event.preventDefault();
  zoom(Math.exp(-0.002 * event.deltaY), event.offsetX, event.offsetY);
}, { passive: false });
element("zoom-in").onclick = () => zoom(1.6);
element("zoom-out").onclick = () => zoom(1 / 1.6);
element("zoom-reset").onclick = () => moveTo(wholeMap);
element("hour").oninput = (event) => show({ hour: Number(event.target.value) });
for (const button of element("modes").children) button.onclick = () => show({ mode: button.value });
for (const button of element("days").children) button.onclick = () => show({ day: Number(button.value) });

fit();
show({});
window.onresize = () => {
  fit();
  redraw();
};
canvas.dataset.ready = "true";
