// The colours of the roads: their speeds now, or those against the usual ones.

import { CLOSED } from "./closures.js";
import { element, press, say } from "./elements.js";
import { SLOW_TO_FAST, bandOf, showLegend, speedBounds } from "./map_controls.js";
import { unpack } from "./road_map.js";

const CHANGE = { colours: ["#45b8dd", "#5b6878", "#f9d65c", "#f3722c", "#e5383b"], bounds: [-10, 10, 25, 50], unit: "% longer" };

export class Speeds {
  #map; #roads; #kmh; #usualKmh; #driven; #bounds;
  #mode = "speed";

  constructor(map, roads) {
    [this.#map, this.#roads] = [map, roads];
    for (const button of element("modes").children) button.onclick = () => this.#paint(button.value);
  }

  /** Takes what `/map/speeds` gives. */
  async update({ speeds, usual, driven }) {
    const inKmh = async (tenths) => Float32Array.from(await unpack(tenths), (tenth) => tenth / 10);
    [this.#kmh, this.#usualKmh, this.#driven] = await Promise.all([inKmh(speeds), inKmh(usual), unpack(driven)]);
    this.#bounds ??= speedBounds(this.#roads.sample(5000).map((road) => this.#usualKmh[road]));  // so that a colour keeps its meaning
    this.#paint(this.#mode);
  }

  #paint(mode) {
    const kmh = this.#kmh, usual = this.#usualKmh, isSpeed = mode === "speed";
    const scale = isSpeed ? { colours: SLOW_TO_FAST, bounds: this.#bounds, unit: "km/h" } : CHANGE;
    const value = (road) => (isSpeed ? Math.round(kmh[road]) : 100 * (usual[road] / kmh[road] - 1));
    const label = isSpeed ? "Speeds now, waits at junctions included." : "How much longer each road takes now than is usual at this hour.";
    this.#mode = mode;
    press("modes", mode);
    showLegend(scale);
    say("caption", `${label} Dim roads were seldom driven in training.`);
    this.#map.paint({
      label: `${label} Enter picks the point under the cross.`,
      colours: [...scale.colours, CLOSED],
      band: (road) => (kmh[road] ? bandOf(value(road), scale.bounds) : scale.colours.length),
      isDim: (road) => kmh[road] > 0 && !this.#driven[road],
      describe: (road) => `${kmh[road] ? `${Math.round(kmh[road])} km/h` : "Closed"} now, usually ${Math.round(usual[road])} km/h`,
    });
  }
}
