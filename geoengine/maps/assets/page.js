// Puts the canvas and the panel on a Leaflet map, and keeps them in step with it.

const MARGIN = 120; // pixels drawn beyond the window, so that a short drag shows no edge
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

class Page {
  constructor(map, content) {
    Object.assign(this, {
      map,
      content,
      roads: content.backgrounds.map(roadLayer),
      tooltip: L.tooltip({ opacity: 1, offset: [10, 0] }),
    });
    map.getContainer().classList.add("ge-map");
    map.createPane("geoengine").style.zIndex = 350; // over tiles, and under the user's own layers
    map.attributionControl?.addAttribution(CREDIT);
    L.control.scale({ position: "bottomright", imperial: false }).addTo(map);
    [this.ground, this.top] = [canvasOn(map), canvasOn(map)];
    this.addPanel();
    this.open(0);
    if (!map.getSize().x) map.once("resize", () => this.open(0)); // it opened in a hidden frame
    map.on("moveend resize", () => this.redraw({ moved: true }));
    map.on("mousemove", (event) => this.hover(event));
    map.on("mouseout movestart", () => this.tooltip.close());
    map.on("click", (event) => this.click(event));
    this.draw();
  }

  addPanel() {
    const { title, note, tabs, backgrounds } = this.content;
    const notes = [note, ...backgrounds.flatMap((background) => background.notes)].filter(Boolean);
    const fold = Object.assign(element("button.fold"), { ariaLabel: "Fold or unfold the panel" });
    fold.onclick = () => this.panel.classList.toggle("ge-folded");
    this.sections = element("div");
    this.panel = element(
      "div.panel",
      fold,
      title && element("h1", title),
      tabs.length > 1 &&
        element(
          "nav",
          switchOf(
            "View",
            tabs.map((tab) => tab.name),
            0,
            (index) => this.open(index),
          ),
        ),
      this.sections,
      ...notes.map((text) => element("p.note", text)),
    );
    L.DomEvent.disableClickPropagation(this.panel).disableScrollPropagation(this.panel);
    L.DomEvent.on(
      this.panel,
      "mousemove",
      (event) => (this.tooltip.close(), event.stopPropagation()),
    );
    Object.assign(L.control({ position: "topleft" }), { onAdd: () => this.panel }).addTo(this.map);
  }

  open(index) {
    const { scenes, bounds } = this.content.tabs[index],
      { map, panel } = this;
    this.scenes = scenes;
    for (const layer of this.layers) if (!layer.classes) prepare(layer);
    this.sections.replaceChildren(
      ...scenes.map((scene) => sectionOf(scene, scenes.length > 1, () => this.redraw())),
    );
    if (bounds) {
      const [west, south, east, north] = bounds,
        isWide = map.getSize().x > 2 * panel.offsetWidth;
      const paddingTopLeft = isWide
        ? [panel.offsetWidth + 45, 35]
        : [20, Math.min(panel.offsetHeight + 25, map.getSize().y / 2)];
      map.fitBounds(
        [
          [south, west],
          [north, east],
        ],
        { paddingTopLeft, paddingBottomRight: [35, 35], maxZoom: 17.5, animate: false },
      );
    }
    this.redraw({ moved: true });
  }

  get layers() {
    return this.scenes.filter((scene) => !scene.hidden).flatMap((scene) => scene.layers);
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
    if (!this.view || needsRoads !== this.hasRoads) {
      this.view = viewOf(this.map, MARGIN);
      this.hasRoads = needsRoads;
      const ground = this.ground(this.view);
      if (needsRoads) for (const layer of this.roads) paintLayer(ground, layer, this.view);
    }
    const { view, layers } = this,
      context = this.top(view);
    for (const layer of layers) if (layer.kind !== "pins") paintLayer(context, layer, view);
    for (const background of this.content.backgrounds) paintNames(context, background, view);
    for (const layer of layers) if (layer.kind === "pins") paintLayer(context, layer, view);
  }

  /** Return the details of the uppermost feature at an event, if there is one. */
  detailsAt({ latlng }, withChart) {
    if (!this.view) return null;
    const { x, y } = this.map.project(latlng).subtract([this.view.left, this.view.top]);
    for (const layer of this.layers.reverse()) {
      const feature =
        layer.fields.length + layer.measures.length ? featureAt(layer, this.view, x, y) : undefined;
      if (feature !== undefined) return detailsOf(layer, feature, withChart);
    }
    return null;
  }

  hover(event) {
    const details =
      !event.originalEvent.target.closest(".leaflet-popup") && this.detailsAt(event, false);
    this.map.getContainer().style.cursor = details ? "pointer" : "";
    if (details) this.tooltip.setLatLng(event.latlng).setContent(details).openOn(this.map);
    else this.tooltip.close();
  }

  click(event) {
    const details = this.detailsAt(event, true);
    this.tooltip.close();
    const size = this.map.getSize(),
      clear = size.x > 2 * this.panel.offsetWidth + 60 ? this.panel.offsetWidth + 20 : 5;
    const options = { maxWidth: 320, maxHeight: size.y - 80, autoPanPaddingTopLeft: [clear, 5] };
    if (details) L.popup(options).setLatLng(event.latlng).setContent(details).openOn(this.map);
  }
}

window.geoengineShow = (map, content) => (map.geoengine = new Page(map, unpack(content)));
