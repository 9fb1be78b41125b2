// Puts the canvas and the panel on a Leaflet map, and keeps them in step with it.

const MARGIN = 120; // pixels drawn beyond the window, so that a short drag shows no edge
const NARROW = 700; // pixels
const CREDIT =
  '&copy; <a href="https://www.openstreetmap.org/copyright">OpenStreetMap</a> contributors';

/** Return a canvas that follows the map, and a function that clears it and fits it to a view. */
function canvasOn(map) {
  const canvas = element("canvas");
  // This overlay takes any element, and scales it during a zoom.
  const overlay = L.svgOverlay(canvas, map.getBounds(), { pane: "geoengine" }).addTo(map);
  return (view) => {
    const corner = (x, y) => map.unproject([view.left + x, view.top + y]);
    overlay.setBounds(L.latLngBounds(corner(0, 0), corner(view.width, view.height)));
    Object.assign(canvas, {
      width: view.width * devicePixelRatio,
      height: view.height * devicePixelRatio,
    });
    const context = Object.assign(canvas.getContext("2d"), {
      textAlign: "center",
      textBaseline: "middle",
    });
    context.scale(devicePixelRatio, devicePixelRatio);
    return context;
  };
}

/** Return the map's bounds of a box in the pixels of `project`. */
const boundsOfBox = (map, [left, top, right, bottom]) =>
  L.latLngBounds(map.unproject([left, top], 0), map.unproject([right, bottom], 0));

/** Return the box around some parts. */
function boxOf({ box }, parts) {
  const side = (at, pick) => parts.map((part) => box[4 * part + at]).reduce((a, b) => pick(a, b));
  return [side(0, Math.min), side(1, Math.min), side(2, Math.max), side(3, Math.max)];
}

function toolButton(label, path, act) {
  const icon = drawing("svg", { viewBox: "0 0 16 16" }, drawing("path", { d: path }));
  return Object.assign(element("button", icon), { title: label, ariaLabel: label, onclick: act });
}

class Page {
  constructor(map, content) {
    Object.assign(this, {
      map,
      content,
      container: map.getContainer(),
      roads: content.backgrounds.map(roadLayer),
      cover: content.backgrounds.flatMap(({ cover }) => cover),
      tooltip: L.tooltip({ opacity: 1, offset: [10, 0] }),
    });
    this.cover.forEach(prepare);
    for (const { localities } of content.backgrounds) project(localities.shapes);
    this.container.classList.add("ge-map");
    map.createPane("geoengine").style.zIndex = 350; // over tiles, and under the user's own layers
    map.attributionControl?.addAttribution(CREDIT);
    L.control.scale({ position: "bottomright", imperial: false }).addTo(map);
    [this.ground, this.top] = [canvasOn(map), canvasOn(map)];
    this.addPanel();
    this.addTools();
    this.open(0);
    this.showAll();
    if (!map.getSize().x) map.once("resize", () => (this.layOut(), this.showAll())); // it was hidden
    map.on("resize", () => this.layOut());
    map.on("moveend resize", () => this.redraw({ moved: true }));
    map.on("mousemove", (event) => this.hover(event));
    map.on("mouseout movestart", () => this.tooltip.close());
    map.on("click", ({ latlng }) => this.popUp(latlng, this.detailsAt(latlng, true)));
    addEventListener("beforeprint", () => this.setPrinting(true));
    addEventListener("afterprint", () => this.setPrinting(false));
    matchMedia("print").onchange = ({ matches }) => this.setPrinting(matches);
    this.draw();
  }

  addPanel() {
    const { title, note, tabs, backgrounds, is_report: isReport } = this.content;
    const notes = [note, ...backgrounds.flatMap((background) => background.notes)].filter(Boolean);
    const fold = Object.assign(element("button.fold"), { ariaLabel: "Fold or unfold the panel" });
    fold.onclick = () => this.panel.classList.toggle("ge-folded");
    const names = tabs.map((tab) => tab.name),
      hasTabs = tabs.length > 1 && !isReport;
    this.sections = element("div", ...(isReport ? tabs.map((_, i) => this.chapter(i)) : []));
    this.panel = element(
      "div.panel",
      fold,
      title && element("h1", title),
      backgrounds.length && tabs[0].scenes.length && streetSearch(this),
      hasTabs &&
        element(
          "nav",
          switchOf("View", names, 0, (index) => this.open(index)),
        ),
      this.sections,
      ...notes.map((text) => element("p.note", text)),
    );
    this.panel.classList.toggle("ge-report", Boolean(isReport));
    L.DomEvent.disableClickPropagation(this.panel).disableScrollPropagation(this.panel);
    L.DomEvent.on(this.panel, "mousemove keydown", (event) => {
      this.tooltip.close();
      event.stopPropagation();
    });
    this.container.append(this.panel);
    new ResizeObserver(() => this.layOut()).observe(this.panel);
    this.layOut();
  }

  addTools() {
    const bar = element(
      "div.tools",
      toolButton("Show all", "M2 6V2h4M10 2h4v4M14 10v4h-4M6 14H2v-4", () => this.showAll()),
      toolButton("Save a picture", "M8 2v8M4.5 7L8 10.5L11.5 7M2 14h12", () => savePicture(this)),
    );
    L.DomEvent.disableClickPropagation(bar);
    Object.assign(L.control({ position: "topright" }), { onAdd: () => bar }).addTo(this.map);
  }

  sectionsOf({ scenes }) {
    for (const scene of scenes)
      for (const layer of scene.layers) if (!layer.classes) prepare(layer);
    return scenes.map((scene) => sectionOf(scene, scenes.length > 1, this));
  }

  /** In a report every tab's words are shown, and the map follows the one that was last touched. */
  chapter(index) {
    const tab = this.content.tabs[index],
      show = element("button.show", "Show on the map");
    const chapter = element("div.chapter", ...this.sectionsOf(tab));
    if (!tab.scenes.some((scene) => scene.layers.length)) return chapter;
    chapter.append(show);
    chapter.addEventListener("click", () => this.tab !== tab && this.open(index), true);
    return chapter;
  }

  /** Change tab. The view stays, unless it would show nothing of the new tab. */
  open(index) {
    this.tab = this.content.tabs[index];
    if (!this.content.is_report) this.sections.replaceChildren(...this.sectionsOf(this.tab));
    else [...this.sections.children].forEach((each, i) => (each.ariaCurrent = i === index));
    this.highlight = null;
    if (this.view && this.bounds && !this.freeBounds().intersects(this.bounds)) this.showAll();
    this.redraw();
  }

  get bounds() {
    const [west, south, east, north] = this.tab.bounds ?? [];
    return this.tab.bounds && L.latLngBounds([south, west], [north, east]);
  }

  get scenes() {
    return this.tab.scenes.filter((scene) => !scene.hidden);
  }

  /** The layers from the bottom up: areas lie beneath lines, and lines beneath points. */
  get layers() {
    const level = ({ kind }) => ({ areas: 0, lines: 1, pins: 3 })[kind] ?? 2;
    return this.scenes.flatMap((scene) => scene.layers).sort((a, b) => level(a) - level(b));
  }

  /** On a narrow screen the panel is a sheet along the bottom, and the controls stay above it. */
  layOut() {
    this.container.classList.toggle("ge-narrow", this.container.clientWidth < NARROW);
    this.container.style.setProperty("--ge-sheet", `${this.covered().bottom}px`);
  }

  /** Return how many pixels of the map's left and bottom the panel covers. */
  covered() {
    if (this.beforePrinting) return { left: 0, bottom: 0 };
    if (this.container.clientWidth < NARROW) return { left: 0, bottom: this.panel.offsetHeight };
    return { left: this.panel.offsetWidth + 10, bottom: 0 };
  }

  freeBounds() {
    const { left, bottom } = this.covered(),
      { x, y } = this.map.getSize();
    const corners = [L.point(left, 0), L.point(x, y - bottom)];
    return L.latLngBounds(corners.map((corner) => this.map.containerPointToLatLng(corner)));
  }

  fit(bounds, margin = 30) {
    const { left, bottom } = this.covered();
    this.map.fitBounds(bounds, {
      paddingTopLeft: [left + margin, margin],
      paddingBottomRight: [2 * margin, bottom + margin],
      maxZoom: margin ? 17.5 : 20,
      animate: false,
    });
  }

  showAll() {
    if (this.bounds) this.fit(this.bounds);
  }

  /** Go to some parts of a layer's shapes, and mark them. */
  showParts(shapes, parts) {
    this.highlight = { shapes, parts };
    this.fit(boundsOfBox(this.map, boxOf(shapes, parts)));
    this.redraw();
  }

  showFeature(layer, feature) {
    const { shapes } = layer,
      parts = [...shapes.counts.keys()].filter((part) => featureOf(shapes, part) === feature);
    this.showParts(shapes, parts);
    const part = parts[parts.length >> 1],
      middle = (shapes.first[part] + shapes.first[part + 1] - 1) / 2;
    const between = (values) => (values[Math.floor(middle)] + values[Math.ceil(middle)]) / 2;
    this.popUp([between(shapes.lat), between(shapes.lon)], detailsOf(layer, feature, true));
  }

  /** Fit what was in view to the width of a sheet of paper, with the panel beneath it; or undo. */
  setPrinting(isPrinting) {
    const { map, container, panel, beforePrinting } = this;
    if (isPrinting === Boolean(beforePrinting)) return;
    const inView = this.freeBounds();
    this.beforePrinting = isPrinting && [map.getCenter(), map.getZoom()];
    container.classList.toggle("ge-printing", isPrinting);
    container[isPrinting ? "after" : "append"](panel);
    map.invalidateSize({ pan: false });
    if (isPrinting) this.fit(inView, 0);
    else map.setView(...beforePrinting, { animate: false });
    this.view = null;
    this.draw();
  }

  /** Draw once in the next frame, however many changes come before it. */
  redraw({ moved = false } = {}) {
    if (moved) this.view = null;
    else this.map.closePopup();
    this.frame ??= requestAnimationFrame(() => this.draw());
  }

  draw() {
    cancelAnimationFrame(this.frame);
    this.frame = null;
    const needsRoads = !this.layers.some((layer) => layer.covers);
    if (!this.view || needsRoads !== this.needsRoads) {
      this.view = viewOf(this.map, MARGIN);
      this.needsRoads = needsRoads;
      this.paintGround(this.ground(this.view), this.view);
    }
    this.paintLayers(this.top(this.view), this.view);
  }

  paintGround(context, view) {
    for (const layer of this.cover) paintLayer(context, layer, view);
    if (this.needsRoads) for (const layer of this.roads) paintLayer(context, layer, view);
  }

  paintLayers(context, view) {
    const { layers, highlight } = this;
    if (highlight) paintHighlight(context, highlight, view);
    for (const layer of layers) if (layer.kind !== "pins") paintLayer(context, layer, view);
    for (const background of this.content.backgrounds) {
      const taken = paintLocalities(context, background.localities, view);
      paintNames(context, background, view, taken);
    }
    for (const layer of layers) if (layer.kind === "pins") paintLayer(context, layer, view);
  }

  /** Return the details of the uppermost feature at a position, if there is one. */
  detailsAt(latlng, withChart) {
    const view = this.view ?? viewOf(this.map, MARGIN);
    const { x, y } = this.map.project(latlng).subtract([view.left, view.top]);
    for (const layer of this.layers.reverse()) {
      const feature =
        layer.fields.length + layer.measures.length ? featureAt(layer, view, x, y) : undefined;
      if (feature !== undefined) return detailsOf(layer, feature, withChart);
    }
    return null;
  }

  hover({ latlng, originalEvent }) {
    const isFree = !originalEvent.target.closest(".leaflet-popup, .leaflet-interactive");
    const details = isFree && this.detailsAt(latlng, false);
    this.container.style.cursor = details ? "pointer" : "";
    if (details) this.tooltip.setLatLng(latlng).setContent(details).openOn(this.map);
    else this.tooltip.close();
  }

  popUp(latlng, details) {
    this.tooltip.close();
    const { left, bottom } = this.covered(),
      { x, y } = this.map.getSize();
    const options = {
      maxWidth: Math.min(320, x - left - 110),
      maxHeight: y - bottom - 90,
      autoPanPaddingTopLeft: [left + 5, 5],
      autoPanPaddingBottomRight: [50, bottom + 25],
    };
    if (details) L.popup(options).setLatLng(latlng).setContent(details).openOn(this.map);
  }
}

window.geoengineShow = (map, content) => (map.geoengine = new Page(map, unpack(content)));
