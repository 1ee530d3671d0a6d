// Where and when the map is: degrees and WKT against the map's metres, and times in its zone.

const DIAMETER_M = 2 * 6371009;  // of the Earth, as in roads/earth.py
const RADIANS = Math.PI / 180;
const { asin, atan, atan2, cos, hypot, sin } = Math;

export class Place {
  #sin; #cos; #lon; #zone;

  constructor([lat, lon], zone) {
    [this.#sin, this.#cos, this.#lon, this.#zone] = [sin(lat * RADIANS), cos(lat * RADIANS), lon, zone];
  }

  /** The stereographic projection of `project` in roads/earth.py. */
  toMetres({ lat, lon }) {
    const up = lat * RADIANS, across = (lon - this.#lon) * RADIANS, towards = cos(up) * cos(across);
    const scale = DIAMETER_M / (1 + this.#sin * sin(up) + this.#cos * towards);
    return { east: scale * cos(up) * sin(across), north: scale * (this.#cos * sin(up) - this.#sin * towards) };
  }

  toDegrees({ east, north }) {
    const away = hypot(east, north) || 1e-9, angle = 2 * atan(away / DIAMETER_M);
    const lat = asin(cos(angle) * this.#sin + (north / away) * sin(angle) * this.#cos) / RADIANS;
    const lon = this.#lon + atan2(east * sin(angle), away * this.#cos * cos(angle) - north * this.#sin * sin(angle)) / RADIANS;
    return { lat, lon: lon - 360 * Math.round(lon / 360) };
  }

  toWkt(points, isArea) {
    const pairs = points.map((point) => this.toDegrees(point)).map(({ lat, lon }) => `${lon.toFixed(6)} ${lat.toFixed(6)}`);
    return isArea ? `POLYGON ((${[...pairs, pairs[0]].join(", ")}))` : `LINESTRING (${pairs.join(", ")})`;
  }

  /** Each line or ring of a shape, as the map takes a mark. */
  fromWkt(wkt) {
    return [...wkt.matchAll(/\(([^()]+)\)/g)].map(([, pairs]) => ({
      points: pairs.split(",").map((pair) => pair.trim().split(/\s+/).map(Number)).map(([lon, lat]) => this.toMetres({ lat, lon })),
      isArea: /POLYGON/i.test(wkt),
    }));
  }

  /** The time of day on the map, wherever the browser is. */
  clock(time, more = {}) {
    return new Date(time).toLocaleString("en-GB", { timeZone: this.#zone, hour: "2-digit", minute: "2-digit", ...more });
  }

  dayAndClock(time) {
    return this.clock(time, { weekday: "short", day: "numeric", month: "short" });
  }
}
