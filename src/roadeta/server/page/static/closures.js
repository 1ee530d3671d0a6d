// The server's closures, and the one that is being drawn.

import { attempt, element, make } from "./elements.js";
import { ask } from "./server.js";

export const CLOSED = "#e879f9";
const MOST_LISTED = 100;
const HOUR_MS = 3600_000;

const pathOf = (id) => `closures/${encodeURIComponent(id)}`;

export class Closures {
  #place; #onChange; #onSaved;
  #rows = []; #listed;
  #shapes = [];
  #draft;  // while one is being drawn: its points, whether it is an area, and the street that it started on

  /** `now()` gives the server's time. `onSaved` is awaited once the server's closures have been changed from here. */
  constructor(place, { now, onChange, onSaved, onCancel }) {
    [this.#place, this.#onChange, this.#onSaved] = [place, onChange, onSaved];
    element("cancel").onclick = onCancel;
    element("undo").onclick = () => {
      this.#draft.points.pop();
      this.#showDraft();
    };
    element("drawing").onsubmit = (event) => {
      event.preventDefault();
      attempt(() => this.#save(now()));
    };
  }

  get prompt() {
    return this.#draft.isArea ? "Pick the corners of the area." : "Pick points along the road, with one at each bend.";
  }

  get marks() {
    const { points = [], isArea } = this.#draft ?? {};
    const drawn = points.length ? [{ points, isArea, isDashed: true }, ...points.map((point) => ({ points: [point], width: 8 }))] : [];
    return [...this.#shapes, ...drawn].map((mark) => ({ colour: CLOSED, width: mark.isArea ? 2 : 4, ...mark }));
  }

  /** Starts a `line` or an `area`. Anything else stops drawing. */
  draw(kind) {
    this.#draft = ["line", "area"].includes(kind) ? { points: [], isArea: kind === "area" } : undefined;
    this.#showDraft();
  }

  /** A line's points move onto their road, since a finger is wider than the 25 m within which a line must stay. */
  pick({ east, north, onRoad }, street) {
    const draft = this.#draft;
    if (!draft.points.length) draft.street = street;
    draft.points.push((!draft.isArea && onRoad) || { east, north });
    this.#showDraft();
  }

  /** Those that are not in force at `now` are listed, and not drawn. */
  async refresh(now) {
    this.#rows = await ask("GET", "closures");
    const inForce = ({ start_at, end_at }) => !(Date.parse(start_at) > now || Date.parse(end_at) <= now);
    this.#shapes = this.#rows.filter((row) => row.geometry && inForce(row))
      .flatMap((row) => this.#place.fromWkt(row.geometry).map((shape) => ({ ...shape, isDashed: row.speed_kmh > 0 })));
    this.#showList();
    this.#onChange();
  }

  #showDraft() {
    const draft = this.#draft;
    element("drawing").hidden = !draft;
    element("save").disabled = !draft || draft.points.length < (draft.isArea ? 3 : 2);
    this.#onChange();
  }

  async #save(now) {
    const { points, isArea, street } = this.#draft, hours = element("hours").value;
    const name = street.replace(/[^\p{L}\p{N}]+/gu, "-").slice(0, 40) || "drawn";
    const suffix = crypto.getRandomValues(new Uint32Array(1))[0].toString(36);  // a PUT would replace one of the same name
    element("save").disabled = true;
    try {
      await ask("PUT", pathOf(`${name}-${suffix}`), {
        geometry: this.#place.toWkt(points, isArea),
        ...(hours && { end_at: new Date(now + hours * HOUR_MS).toISOString() }),
        ...(element("slowed").value && { speed_kmh: element("slowed").valueAsNumber }),
      });
    } finally {
      this.#showDraft();
    }
    element("drawing").reset();
    await this.#onSaved();
  }

  #showList() {
    const rows = this.#rows, listed = JSON.stringify(rows);
    if (listed === this.#listed) return;  // new buttons would take away the keyboard's focus
    this.#listed = listed;
    const more = rows.length > MOST_LISTED ? [make("li", {}, `And ${(rows.length - MOST_LISTED).toLocaleString()} earlier ones.`)] : [];
    element("closures").hidden = !rows.length;
    element("closures").querySelector("ul").replaceChildren(...rows.slice(-MOST_LISTED).map((row) => this.#item(row)), ...more);
  }

  #item({ id, speed_kmh, start_at, end_at }) {
    const when = (word, time) => (time ? ` ${word} ${this.#place.dayAndClock(time)}` : "");
    const what = (speed_kmh ? `Slowed to ${speed_kmh} km/h` : "Closed") + when("from", start_at) + when("until", end_at);
    const remove = async () => {
      await ask("DELETE", pathOf(id));
      await this.#onSaved();
    };
    const button = make("button", { ariaLabel: `Remove ${id}`, onclick: () => attempt(remove) }, "Remove");
    return make("li", {}, make("span", {}, String(id), make("small", {}, what)), button);
  }
}
