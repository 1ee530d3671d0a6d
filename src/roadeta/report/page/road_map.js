// A map of roads on a canvas, which can be moved, zoomed and read by mouse, touch or keyboard. It knows nothing of what
// its colours mean. Its styles are in road_map.css, and `pack_roads` in packing.py makes its input.
//
//   const map = new RoadMap(element, await Roads.unpack(packed));
//   map.paint({ label, colours, band: (road) => index, isDim: (road) => bool, describe: (road) => text });
//   map.goTo(road);
//   map.onPick = ({ road, east, north, onRoad }) => ...;  // on a click, a tap or Enter; in the network's metres
//   map.mark([{ points: [{ east, north }, ...], colour, width, isArea, isDashed, pin: "A" }]);  // over the roads

const LINE_WIDTHS = [2.0, 1.6, 1.25, 0.85];
const BACKGROUND = "#10161f";
const DIM_OPACITY = 0.3, AREA_OPACITY = 0.25;
const PIN_RADIUS = 11;
const REST_MS = 90;
const MOST_SCALE = 8, STREET_SCALE = 0.6;  // pixels to a metre
const ZOOM_STEP = 1.6;
// In pixels: how far a press may slip and still be a click, and how far from a road it may land.
const MOUSE = { slip: 4, reach: 9 }, FINGER = { slip: 14, reach: 24 };
const KEY_STEP = 48, FINE_KEY_STEP = 6;
const ARROWS = { ArrowLeft: [1, 0], ArrowRight: [-1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };
const COMPASS = ["east", "south-east", "south", "south-west", "west", "north-west", "north", "north-east"];
const PARTS = `
  <canvas tabindex="0" role="application"></canvas>
  <p class="zoom choice">
    <button aria-label="Zoom in">+</button><button aria-label="Zoom out">−</button><button>Fit</button>
  </p>
  <p class="hint">
    <span class="for-mouse">Point at a road to read it. Drag to move, <span class="in-page">Ctrl + </span>scroll to zoom.</span>
    <span class="for-touch">Tap a road to read it. Two fingers <span class="in-page">move and </span>zoom.</span>
    <span class="for-keys">Arrows move the cross, finely with Shift. + and − zoom.</span>
  </p>
  <div role="status"><p class="tip" hidden><b></b><span></span></p></div>`;

const clamp = (value, least, most) => Math.min(Math.max(value, least), most);

/** The typed array that `pack` in packing.py was given. */
export async function unpack({ type, gzip }) {
  const binary = atob(gzip);
  const bytes = new Uint8Array(binary.length).map((_, index) => binary.charCodeAt(index));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new { uint8: Uint8Array, int32: Int32Array }[type](await new Response(stream).arrayBuffer());
}

function runningTotal(steps, ArrayType, unit = 1) {
  let total = 0;
  return new ArrayType(steps).map((step) => (total += step) * unit);
}

/** Roads numbered from 0 to `count`. Their points are in metres: `x` to the east and `y` to the south, as on a screen. */
export class Roads {
  static async unpack({ names, arrays }) {
    const unpacked = {};
    for (const [name, packed] of Object.entries(arrays)) unpacked[name] = await unpack(packed);
    return new Roads(names, unpacked);
  }

  constructor(names, { pointCounts, eastSteps, northSteps, nameIndex, narrowness, twoWay }) {
    Object.assign(this, { names, nameIndex, narrowness, twoWay, count: pointCounts.length });
    this.x = runningTotal(eastSteps, Float64Array, 0.1);
    this.y = runningTotal(northSteps, Float64Array, -0.1);
    this.last = runningTotal(pointCounts, Int32Array).map((stop) => stop - 1);
    this.first = this.last.map((last, road) => last + 1 - pointCounts[road]);
  }

  name(road) {
    return this.names[this.nameIndex[road]];
  }

  heading(road) {
    const from = this.first[road], to = this.last[road];
    return COMPASS.at(Math.round((4 / Math.PI) * Math.atan2(this.y[to] - this.y[from], this.x[to] - this.x[from])));
  }

  middle(road) {
    const from = (this.first[road] + this.last[road] - 1) >> 1;
    return { x: (this.x[from] + this.x[from + 1]) / 2, y: (this.y[from] + this.y[from + 1]) / 2 };
  }

  /** At most `size` roads, evenly spread. */
  sample(size) {
    const stride = Math.ceil(this.count / size);
    return Array.from({ length: Math.ceil(this.count / stride) }, (_, index) => index * stride);
  }

  /** The least and greatest `x`, and the same of `y`. */
  bounds() {
    return [this.x, this.y].map((values) => {
      const sorted = Float64Array.from(this.sample(20000).flatMap((road) => [values[this.first[road]], values[this.last[road]]])).sort();
      const margin = Math.floor(sorted.length / 1000);  // one stray road should not shrink the town
      return [sorted[margin], sorted.at(-1 - margin)];
    });
  }

  /** Those that may cross the box between two corners. */
  within({ x: left, y: top }, { x: right, y: bottom }) {
    const found = [];
    for (let road = 0; road < this.count; road++) {
      let sides = 15;  // a bit for each edge of the box that all points so far lie beyond
      for (let point = this.first[road]; point <= this.last[road] && sides; point++) {
        const x = this.x[point], y = this.y[point];
        sides &= (x < left) | ((x > right) << 1) | ((y < top) << 2) | ((y > bottom) << 3);
      }
      if (!sides) found.push(road);
    }
    return found;
  }
}

/** Roads are drawn into an off-screen picture. A drag or zoom moves that, and they are drawn again at rest. */
export class RoadMap {
  onPick = () => {};

  #element; #roads; #canvas; #tip; #restTimer; #fillsPage;
  #marks = [];
  #look = { colours: ["#5b6878"], band: () => 0, isDim: () => false, describe: () => "" };
  #picture = document.createElement("canvas");
  // A view puts the point (x, y), in metres, at the centre of `width` by `height` pixels, with `scale` pixels to a metre.
  #view; #pictureView; #wholeMap;
  // Each is a road and a point on it. The tip tells of the one under the mouse, or else of the one that was chosen.
  #hovered; #chosen;
  #pointers = new Map();
  #press;  // where a pointer went down, for as long as that may still be a click

  /** A map that `fillsPage` has no page to scroll, so the wheel zooms it and one finger moves it. */
  constructor(element, roads, { fillsPage = false } = {}) {
    element.classList.add("road-map");
    element.classList.toggle("fills-page", fillsPage);
    element.insertAdjacentHTML("beforeend", PARTS);
    [this.#element, this.#roads, this.#fillsPage] = [element, roads, fillsPage];
    [this.#canvas, this.#tip] = [element.querySelector("canvas"), element.querySelector(".tip")];
    const [zoomIn, zoomOut, fit] = element.querySelectorAll(".zoom button");
    zoomIn.onclick = () => this.#zoom(ZOOM_STEP);
    zoomOut.onclick = () => this.#zoom(1 / ZOOM_STEP);
    fit.onclick = () => this.#moveTo(this.#wholeMap);
    this.#listenToPointers();
    this.#listenToKeys();
    this.#measure();
    const resize = () => this.#measure() && this.#redraw();
    new ResizeObserver(resize).observe(this.#canvas);
    matchMedia("print").addEventListener("change", resize);  // observers do not run before a page is printed
  }

  paint(look) {
    this.#look = look;
    this.#canvas.ariaLabel = `${look.label} Arrow keys move to other roads; plus and minus zoom.`;
    this.#redraw();
  }

  goTo(road) {
    const middle = this.#roads.middle(road);
    this.#chosen = { road, ...middle };
    this.#moveTo({ ...this.#view, ...middle, scale: Math.max(this.#view.scale, STREET_SCALE) });
  }

  /** Replaces the lines, areas and pins that lie over the roads. Later ones are on top. */
  mark(marks) {
    this.#marks = marks;
    this.#show();
  }

  /** Puts away the tip of the road that was picked. */
  unpick() {
    this.#choose(undefined);
  }

  // ---- The view

  /** Takes on the canvas's size, and says whether that is new. Only a map that nobody has moved is fitted again. */
  #measure() {
    const { clientWidth: width, clientHeight: height } = this.#canvas;
    if (!width || !height || (width === this.#view?.width && height === this.#view.height)) return false;
    const [[left, right], [top, bottom]] = this.#roads.bounds();
    const scale = 0.9 * Math.min(width / Math.max(right - left, 200), height / Math.max(bottom - top, 200));
    const isWhole = this.#view === this.#wholeMap;
    this.#wholeMap = { x: (left + right) / 2, y: (top + bottom) / 2, scale, width, height };
    this.#view = isWhole ? this.#wholeMap : { ...this.#view, width, height };
    return true;
  }

  get #centre() {
    return { x: this.#view.width / 2, y: this.#view.height / 2 };
  }

  #toMetres({ x, y }, view = this.#view) {
    return { x: view.x + (x - view.width / 2) / view.scale, y: view.y + (y - view.height / 2) / view.scale };
  }

  #toPixels({ x, y }, view = this.#view) {
    return { x: (x - view.x) * view.scale + view.width / 2, y: (y - view.y) * view.scale + view.height / 2 };
  }

  #moveTo(view) {
    [this.#view, this.#hovered] = [view, undefined];
    this.#show();
    clearTimeout(this.#restTimer);
    this.#restTimer = setTimeout(() => this.#redraw(), REST_MS);
  }

  /** Scales the map by `factor`, and brings what was at the pixel `from` to the pixel `to`. */
  #zoom(factor, from = this.#centre, to = from) {
    const view = { ...this.#view, scale: clamp(this.#view.scale * factor, this.#wholeMap.scale / 4, MOST_SCALE) };
    const held = this.#toMetres(from), there = this.#toMetres(to, view);
    this.#moveTo({ ...view, x: view.x + held.x - there.x, y: view.y + held.y - there.y });
  }

  // ---- Drawing

  #lineWidth(road) {
    return LINE_WIDTHS[this.#roads.narrowness[road]] * clamp(3.4 * Math.sqrt(this.#view.scale), 0.5, 3.5);
  }

  /** Calls `visit(x, y, isFirst)` with each point's pixel. The directions of a two-way road lie side by side. */
  #trace(road, visit) {
    const { x, y, twoWay } = this.#roads, first = this.#roads.first[road], last = this.#roads.last[road];
    const { scale } = this.#view, corner = this.#toMetres({ x: 0, y: 0 }), shift = twoWay[road] * 0.58 * this.#lineWidth(road);
    for (let point = first; point <= last; point++) {
      const before = Math.max(point - 1, first), after = Math.min(point + 1, last);
      const dx = x[after] - x[before], dy = y[after] - y[before];
      const aside = shift / (Math.sqrt(dx * dx + dy * dy) || 1);
      visit((x[point] - corner.x) * scale - dy * aside, (y[point] - corner.y) * scale + dx * aside, point === first);
    }
  }

  #stroke(context, roads, colour, extraWidth = 0) {
    Object.assign(context, { lineWidth: this.#lineWidth(roads[0]) + extraWidth, strokeStyle: colour, lineJoin: "round" });
    context.beginPath();
    for (const road of roads) this.#trace(road, (x, y, isFirst) => (isFirst ? context.moveTo(x, y) : context.lineTo(x, y)));
    context.stroke();
  }

  #redraw() {
    const { width, height } = this.#view, { colours, band, isDim } = this.#look;
    const ratio = matchMedia("print").matches ? 3 : devicePixelRatio;
    for (const surface of [this.#canvas, this.#picture]) {
      [surface.width, surface.height] = [width * ratio, height * ratio];
      surface.getContext("2d").scale(ratio, ratio);
    }
    const context = this.#picture.getContext("2d");
    const inView = this.#roads.within(this.#toMetres({ x: 0, y: 0 }), this.#toMetres({ x: width, y: height }));
    // Roads that look alike are stroked together: dim ones first, and then from narrow to wide.
    const layers = Map.groupBy(inView, (road) => (10 * !isDim(road) - this.#roads.narrowness[road]) * colours.length + band(road));
    for (const [, alike] of [...layers].sort(([a], [b]) => a - b)) {
      context.globalAlpha = isDim(alike[0]) ? DIM_OPACITY : 1;
      this.#stroke(context, alike, colours[band(alike[0])]);
    }
    this.#pictureView = this.#view;
    this.#show();
  }

  #show() {
    if (!this.#pictureView) return;  // the first drawing will show it
    const context = this.#canvas.getContext("2d"), drawn = this.#pictureView, growth = this.#view.scale / drawn.scale;
    const corner = this.#toPixels(this.#toMetres({ x: 0, y: 0 }, drawn));
    context.fillStyle = BACKGROUND;  // a cleared canvas prints white
    context.fillRect(0, 0, this.#view.width, this.#view.height);
    context.drawImage(this.#picture, corner.x, corner.y, drawn.width * growth, drawn.height * growth);
    const told = this.#hovered ?? this.#chosen;
    if (told) {
      this.#stroke(context, [told.road], "#fff", 4);
      this.#stroke(context, [told.road], this.#look.colours[this.#look.band(told.road)]);
    }
    for (const mark of this.#marks) this.#drawMark(context, mark);
    this.#showTip(told);
  }

  #drawMark(context, { points, colour, width = 3, isArea, isDashed, pin }) {
    const pixels = points.map(({ east, north }) => this.#toPixels({ x: east, y: -north })), path = new Path2D();
    if (pin) path.arc(pixels[0].x, pixels[0].y, PIN_RADIUS, 0, 2 * Math.PI);
    else for (const { x, y } of [{ ...pixels[0], x: pixels[0].x + 0.01 }, ...pixels]) path.lineTo(x, y);  // one point is a dot
    if (isArea) path.closePath();
    context.save();
    Object.assign(context, { lineCap: "round", lineJoin: "round", fillStyle: colour, strokeStyle: BACKGROUND, lineWidth: width + 4 });
    context.stroke(path);
    context.globalAlpha = isArea ? AREA_OPACITY : 1;
    if (isArea || pin) context.fill(path);
    Object.assign(context, { globalAlpha: 1, strokeStyle: colour, lineWidth: width });
    context.setLineDash(isDashed ? [2 * width, 2 * width] : []);
    context.stroke(path);
    Object.assign(context, { fillStyle: BACKGROUND, font: "700 14px system-ui, sans-serif", textAlign: "center", textBaseline: "middle" });
    if (pin) context.fillText(pin, pixels[0].x, pixels[0].y + 1);
    context.restore();
  }

  #showTip(told) {
    const tip = this.#tip, { width, height } = this.#view, { x, y } = told ? this.#toPixels(told) : {};
    tip.hidden = !(x >= 0 && x <= width && y >= 0 && y <= height);
    if (tip.hidden) return;
    const texts = [this.#roads.name(told.road) || "Unnamed road", `Heading ${this.#roads.heading(told.road)}\n${this.#look.describe(told.road)}`];
    texts.forEach((text, index) => {
      if (tip.children[index].textContent !== text) tip.children[index].textContent = text;  // a screen reader speaks each change
    });
    const above = y - tip.offsetHeight - 24;  // where a finger does not hide it
    tip.style.left = `${clamp(x - tip.offsetWidth / 2, 4, width - tip.offsetWidth - 4)}px`;
    tip.style.top = `${above >= 4 ? above : y + 24}px`;
  }

  // ---- Picking

  /** The road nearest to a pixel and the nearest point on it, if that is within `reach` pixels. */
  #nearest({ x, y }, reach) {
    const margin = reach + 5;  // a road is drawn a little to one side
    const near = this.#roads.within(this.#toMetres({ x: x - margin, y: y - margin }), this.#toMetres({ x: x + margin, y: y + margin }));
    let nearest, least = reach ** 2, fromX, fromY;
    for (const road of near) {
      this.#trace(road, (toX, toY, isFirst) => {
        if (!isFirst) {
          const dx = toX - fromX, dy = toY - fromY;
          const along = clamp(((x - fromX) * dx + (y - fromY) * dy) / (dx * dx + dy * dy || 1), 0, 1);
          const foot = { x: fromX + along * dx, y: fromY + along * dy }, squared = (foot.x - x) ** 2 + (foot.y - y) ** 2;
          if (squared < least) [nearest, least] = [{ road, ...this.#toMetres(foot) }, squared];
        }
        [fromX, fromY] = [toX, toY];
      });
    }
    return nearest;
  }

  #choose(chosen) {
    [this.#chosen, this.#hovered] = [chosen, undefined];
    this.#show();
  }

  #hover(hovered) {
    this.#hovered = hovered;
    this.#show();
  }

  #pick(pixel, reach) {
    const { x, y } = this.#toMetres(pixel);
    this.#choose(this.#nearest(pixel, reach));
    const chosen = this.#chosen;
    this.onPick({ road: chosen?.road, east: x, north: -y, onRoad: chosen && { east: chosen.x, north: -chosen.y } });
  }

  // ---- Input. Within a longer page, the wheel, and one finger going up or down, are left to scroll that.

  #listenToPointers() {
    const canvas = this.#canvas, pointers = this.#pointers;
    const pixel = (event) => ({ x: event.offsetX, y: event.offsetY });
    const device = (event) => (event.pointerType === "mouse" ? MOUSE : FINGER);
    canvas.onpointerdown = (event) => {
      if (event.button) return;
      canvas.setPointerCapture(event.pointerId);
      this.#element.classList.remove("by-keys");
      pointers.set(event.pointerId, pixel(event));
      this.#press = pointers.size === 1 ? pixel(event) : undefined;
    };
    canvas.onpointermove = (event) => {
      if (!pointers.has(event.pointerId)) return this.#hover(this.#nearest(pixel(event), MOUSE.reach));
      if (this.#press && Math.hypot(event.offsetX - this.#press.x, event.offsetY - this.#press.y) <= device(event).slip) return;
      const before = this.#grip();
      pointers.set(event.pointerId, pixel(event));
      const after = this.#grip();
      this.#press = undefined;
      this.#zoom(after.spread / before.spread, before, after);
    };
    canvas.onpointerup = canvas.onpointercancel = (event) => {
      if (event.type === "pointerup" && this.#press) this.#pick(this.#press, device(event).reach);
      this.#press = undefined;
      pointers.delete(event.pointerId);
    };
    canvas.onpointerleave = () => this.#hover(undefined);
    if (!this.#fillsPage) canvas.ondblclick = (event) => this.#zoom(2, pixel(event));
    canvas.addEventListener("touchmove", (event) => {
      if (event.touches.length > 1 && event.cancelable) event.preventDefault();  // two fingers never scroll the page
    }, { passive: false });
    canvas.addEventListener("wheel", (event) => {
      if (!this.#fillsPage && !event.ctrlKey && !event.metaKey) return;  // a trackpad's pinch arrives as the wheel with Ctrl
      event.preventDefault();
      this.#zoom(clamp(Math.exp(-0.01 * event.deltaY), 1 / ZOOM_STEP, ZOOM_STEP), pixel(event));
    }, { passive: false });
  }

  /** The pixel between the first two pointers that are down, and how far apart they are. */
  #grip() {
    const [one, other = one] = this.#pointers.values();
    return { x: (one.x + other.x) / 2, y: (one.y + other.y) / 2, spread: Math.hypot(one.x - other.x, one.y - other.y) || 1 };
  }

  /** The keys move the map under a cross at its centre, and the tip tells of the road nearest to that. */
  #listenToKeys() {
    const canvas = this.#canvas, reach = () => Math.max(this.#centre.x, this.#centre.y);
    const aim = () => {
      this.#element.classList.add("by-keys");
      this.#choose(this.#nearest(this.#centre, reach()));
    };
    canvas.onfocus = () => {
      if (!canvas.matches(":focus-visible")) return;
      this.#element.classList.add("by-keys");
      if (this.#tip.hidden) aim();
    };
    canvas.onblur = () => this.#element.classList.remove("by-keys");
    canvas.onkeydown = (event) => {
      const { key } = event, step = event.shiftKey ? FINE_KEY_STEP : KEY_STEP;
      if (event.ctrlKey || event.metaKey || event.altKey) return;
      if (key === "Escape") return this.#choose(undefined);
      if (key === "Enter") return this.#pick(this.#centre, reach());
      if (key in ARROWS) this.#zoom(1, { x: 0, y: 0 }, { x: ARROWS[key][0] * step, y: ARROWS[key][1] * step });
      else if (["+", "=", "-"].includes(key)) this.#zoom(key === "-" ? 1 / ZOOM_STEP : ZOOM_STEP);
      else return;
      event.preventDefault();
      aim();
    };
  }
}
