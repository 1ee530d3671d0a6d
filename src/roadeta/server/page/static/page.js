// The server's map: joins the roads, their speeds, the trip and the closures, and keeps them current.

import { Closures } from "./closures.js";
import { attempt, element, press, say } from "./elements.js";
import { searchStreets } from "./map_controls.js";
import { Place } from "./place.js";
import { RoadMap, Roads } from "./road_map.js";
import { ask } from "./server.js";
import { Speeds } from "./speeds.js";
import { Trip } from "./trip.js";

const REFRESH_MS = 30_000, RETRY_MS = 2000;

/** A server that is still loading its model is asked again. */
async function waitForRoads() {
  for (;;) {
    let answer;
    await attempt(async () => { answer = await ask("GET", "map/roads"); });
    if (answer) return answer;
    await new Promise((done) => setTimeout(done, RETRY_MS));
  }
}

const about = await waitForRoads();
element("above").hidden = element("below").hidden = false;
element("credit").hidden = !about.is_osm;

const roads = await Roads.unpack(about.roads);
const map = new RoadMap(element("roads"), roads, { fillsPage: true });
const place = new Place(about.centre, about.zone);
const speeds = new Speeds(map, roads);
const trip = new Trip(place, about.attributes, showMarks);
const closures = new Closures(place, { now, onChange: showMarks, onSaved: afterClosing, onCancel: stopDrawing });
let tool, clockAheadMs = 0, refreshes = 0;

/** The server's time, which `--clock` may have set. */
function now() {
  return Date.now() + clockAheadMs;
}

function showMarks() {
  map.mark([...closures.marks, ...trip.marks]);
  say("prompt", tool === "route" ? trip.prompt : closures.prompt);
}

function use(chosen) {
  tool = chosen;
  press("tools", tool);
  closures.draw(tool);
}

/** The button that had the focus goes away, so the map takes it. */
function stopDrawing() {
  use("route");
  element("roads").querySelector("canvas").focus();
}

async function afterClosing() {
  stopDrawing();
  await refresh();
}

async function refresh() {
  const turn = ++refreshes, current = await ask("GET", "map/speeds");
  if (turn !== refreshes) return;
  if (current.key !== about.key) return location.reload();  // a new champion has other roads
  clockAheadMs = 1000 * current.now - Date.now();
  say("clock", place.dayAndClock(now()));
  const live = current.live_until ? `Live data up to ${place.clock(1000 * current.live_until)}.` : "No recent live data: times come from history.";
  say("model", [`Model ${current.model}.`, live, ...current.left_out].join(" "));
  await Promise.all([speeds.update(current), closures.refresh(now()), trip.refresh()]);
}

map.onPick = (picked) => {
  if (tool === "route") attempt(() => trip.pick(picked));
  else closures.pick(picked, picked.road === undefined ? "" : roads.name(picked.road));
  if (tool !== "route" || !trip.prompt) map.unpick();  // its tip would hide what is drawn
};
for (const button of element("tools").children) button.onclick = () => use(button.value);
searchStreets(element("search"), roads, map);
use("route");

await attempt(refresh);
const refreshIfSeen = () => document.hidden || attempt(refresh);
setInterval(refreshIfSeen, REFRESH_MS);
document.onvisibilitychange = refreshIfSeen;
document.querySelector("canvas").dataset.ready = "true";
