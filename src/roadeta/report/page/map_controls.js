// What the report's map and the server's have around them: a scale of speeds, its legend, and a search for streets.

export const SLOW_TO_FAST = ["#e5383b", "#f3722c", "#f9a03f", "#f9d65c", "#b5de7a", "#5fd3a7", "#45b8dd"];
const MOST_SUGGESTIONS = 20;

/** Six round speeds that divide these, be they of a city centre or of motorways. */
export function speedBounds(speeds) {
  const sorted = speeds.toSorted((a, b) => a - b), unit = sorted[sorted.length >> 1] < 35 ? 2 : 5;
  let last = 0;
  return [0.08, 0.22, 0.4, 0.6, 0.78, 0.92].map((share) => {
    last = Math.max(last + unit, unit * Math.round(sorted[Math.floor(share * sorted.length)] / unit));
    return last;
  });
}

/** A value's band is the number of `bounds` that it has reached. */
export const bandOf = (value, bounds) => bounds.findLastIndex((bound) => value >= bound) + 1;

/** Fills the page's `#bands` and `#unit`. */
export function showLegend({ colours, bounds, unit }) {
  document.getElementById("unit").textContent = unit;
  document.getElementById("bands").replaceChildren(...colours.map((colour, index) => {
    const band = document.createElement("i");
    band.style.borderColor = colour;
    if (index) band.appendChild(document.createElement("b")).textContent = bounds[index - 1];
    return band;
  }));
}

/** Makes an input, which has a datalist, take the map to the street that is typed. */
export function searchStreets(input, roads, map) {
  /** The names that hold the text, shortest first, so that one typed in full leads. */
  function names() {
    const wanted = input.value.trim().toLowerCase();
    return wanted ? roads.names.filter((name) => name.toLowerCase().includes(wanted)).sort((a, b) => a.length - b.length) : [];
  }
  input.oninput = () => {
    input.setCustomValidity("");
    input.list.replaceChildren(...names().slice(0, MOST_SUGGESTIONS).map((name) => new Option(name, name)));
  };
  input.onchange = () => {
    const [name] = names();
    const parts = roads.sample(roads.count).filter((road) => roads.name(road) === name);
    if (parts.length) map.goTo(parts[parts.length >> 1]);
    else if (input.value) input.setCustomValidity("No street on this map has that name.");
    input.reportValidity();
  };
}
