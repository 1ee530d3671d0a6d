// The route between two picked points: its ETA, its range and its parts.

import { attempt, element, make, say } from "./elements.js";
import { ask } from "./server.js";

const COLOUR = "#ffffff";
const SLOWER = { share: 1.15, seconds: 5 };  // a part stands out if it takes both so much longer than usual
const PART_NAMES = { start: "Setting off", road: "Unnamed road", detour: "Allowance for detours", end: "Pulling in" };
const FAILURES = {
  off_map: "One of the points is too far from every road.",
  no_route: "No legal route joins the points.",
  closed: "Closures leave no way between the points.",
};

/** With spaces at which no line breaks. */
function spoken(seconds) {
  const minutes = Math.round(seconds / 60), whole = Math.round(seconds);
  if (minutes >= 60) return `${Math.floor(minutes / 60)}\xa0h\xa0${minutes % 60}\xa0min`;
  if (minutes >= 20) return `${minutes}\xa0min`;
  return whole < 60 ? `${whole}\xa0s` : `${Math.floor(whole / 60)}\xa0min\xa0${whole % 60}\xa0s`;
}

function partRow(name, { part, length_m, usual_s, mean_s }) {
  const digits = (seconds) => `${Math.floor(Math.round(seconds) / 60)}:${String(Math.round(seconds) % 60).padStart(2, "0")}`;
  const cells = [length_m ? (length_m / 1000).toFixed(2) : "", digits(usual_s), digits(mean_s)];
  const row = make("tr", { className: part }, make("th", { scope: "row" }, name), ...cells.map((cell) => make("td", {}, cell)));
  row.classList.toggle("slower", mean_s > Math.max(SLOWER.share * usual_s, usual_s + SLOWER.seconds));
  return row;
}

export class Trip {
  #place; #onChange; #eta;
  #ends = [];
  #asked = 0;  // so that a slow answer cannot replace a later one

  /** `attributes` has each one's values, and the one to start with. */
  constructor(place, attributes, onChange) {
    [this.#place, this.#onChange] = [place, onChange];
    element("attributes").replaceChildren(...attributes.map(({ name, values, usual }) => {
      const options = values.map((value) => new Option(value, value, false, value === usual));
      if (usual === null) options.unshift(new Option("any", "", false, true));
      return make("label", {}, name, make("select", { name, onchange: () => attempt(() => this.refresh()) }, ...options));
    }));
  }

  get prompt() {
    return ["Pick where a trip starts.", "Now pick where it ends.", ""][this.#ends.length];
  }

  get marks() {
    const lines = this.#eta?.geometry ? this.#place.fromWkt(this.#eta.geometry) : [];
    return [
      ...lines.map((line) => ({ ...line, colour: COLOUR, width: 4 })),
      ...this.#ends.map((end, index) => ({ points: [end], colour: COLOUR, width: 1, pin: "AB"[index] })),
    ];
  }

  /** A third point starts another trip. */
  async pick(point) {
    this.#ends = this.#ends.length === 1 ? [this.#ends[0], point] : [point];
    this.#show(undefined);
    await this.refresh();
  }

  async refresh() {
    const asked = ++this.#asked;
    if (this.#ends.length < 2) return;
    const [from, to] = this.#ends.map((end) => this.#place.toDegrees(end));
    const chosen = [...element("attributes").querySelectorAll("select")].map(({ name, value }) => [name, value || null]);
    const query = {
      ...Object.fromEntries(chosen),
      origin_lat: from.lat, origin_lon: from.lon, dest_lat: to.lat, dest_lon: to.lon,
    };
    const [eta] = await ask("POST", "eta?geometry=true&explain=true", [query]);
    if (asked === this.#asked) this.#show(eta);
  }

  #show(eta) {
    const isOk = eta?.status === "ok", clock = (time) => this.#place.clock(time);
    this.#eta = eta;
    say("eta", isOk ? spoken(eta.eta_s) : eta ? "No ETA" : "");
    say("range", isOk ? `Four trips in five take ${spoken(eta.p10_s)} to ${spoken(eta.p90_s)}.` : eta ? FAILURES[eta.status] ?? eta.status : "");
    say("facts", isOk ? `${(eta.distance_m / 1000).toFixed(1)} km, leaving at ${clock(eta.depart_at)} and arriving at ${clock(eta.arrive_at)}.` : "");
    say("notes", eta?.notes ? `Note: ${eta.notes}.` : "");
    element("parts").hidden = !isOk;
    if (isOk) this.#showParts(eta.explain);
    this.#onChange();
  }

  #showParts(parts) {
    const total = (name) => [name, parts.reduce((sum, part) => sum + (part[name] ?? 0), 0)];
    const shown = parts.filter((part) => part.mean_s >= 0.5), table = element("parts");
    table.tBodies[0].replaceChildren(...shown.map((part) => partRow(part.name ?? PART_NAMES[part.part], part)));
    table.tFoot.replaceChildren(partRow("In all", { part: "road", ...Object.fromEntries(["length_m", "usual_s", "mean_s"].map(total)) }));
  }
}
