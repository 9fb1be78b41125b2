// What the planner page draws on the map: pins, routes, and the gaps between the two.

const DOUBLE_CLICK_MS = 280;

const latLngOf = ([lon, lat]) => L.latLng(lat, lon);

class Overlay {
  constructor(planner, page) {
    const { map } = page;
    Object.assign(this, { planner, page, map, drawn: {} });
    [this.lines, this.pins] = [L.layerGroup().addTo(map), L.layerGroup().addTo(map)];
    this.spot = L.circleMarker([0, 0], { radius: 8, color: "#1d2733", interactive: false });
    map.on("click", ({ latlng }) => {
      clearTimeout(this.clicking);
      this.clicking = setTimeout(() => this.place(latlng), DOUBLE_CLICK_MS);
    });
    map.on("dblclick", () => clearTimeout(this.clicking));
    map.on("contextmenu", ({ latlng }) => this.offer(latlng));
    map.on("keydown", ({ originalEvent: { key, target } }) => {
      if (key === "Enter" && target === map.getContainer())
        this.place(page.freeBounds().getCenter());
    });
    map.getContainer().ariaLabel =
      "Map. The arrow keys move it, and Enter puts a pin in its middle.";
    // The answer may make the sheet on a phone grow over the route.
    new ResizeObserver(() => this.keepInView()).observe(page.panel);
    map.on("dragstart", () => (this.wanted = null)).on("resize", () => this.keepInView());
    for (const name of ["wheel", "dblclick"])
      map.getContainer().addEventListener(name, () => (this.wanted = null));
  }

  stopAt(latlng) {
    const { lng: lon, lat } = latlng.wrap();
    return { lon, lat, name: "" };
  }

  /** Fill the first empty stop. A whole trip is only changed on request. */
  place(latlng) {
    const empty = this.planner.state.trip.stops.indexOf(null);
    if (empty < 0) this.offer(latlng);
    else this.planner.splice(empty, 1, this.stopAt(latlng));
  }

  offer(latlng) {
    const { planner, map } = this,
      last = planner.state.trip.stops.length - 1;
    const choice = (text, index, count) =>
      button(
        "link",
        text,
        () => (map.closePopup(), planner.splice(index, count, this.stopAt(latlng))),
      );
    const menu = element(
      "div.menu",
      choice("Start here", 0, 1),
      last + 1 < MOST_STOPS && choice("Stop here on the way", last, 0),
      choice("End here", last, 1),
    );
    this.page.popUp(latlng, menu);
    menu.firstChild.focus({ preventScroll: true });
  }

  /** Return a position on the copy of the world that the map shows. */
  near(position) {
    const turns = Math.round((this.page.bounds.getCenter().lng - position[0]) / 360);
    return latLngOf([position[0] + 360 * turns, position[1]]);
  }

  draw(state) {
    const { trip, answer, step, isStale } = state,
      { drawn } = this,
      route = chosenRoute(state);
    const places = JSON.stringify(trip.stops);
    if (places !== drawn.places) this.drawPins(trip.stops);
    if (route !== drawn.route || isStale !== drawn.isStale) this.drawLines(state, route);
    if (step) this.spot.setLatLng(this.near(step)).addTo(this.map);
    else this.spot.remove();

    // The view follows a new trip or another way, but not the same way timed again.
    const way = route && !isStale ? `${answer.question.place} ${route.distance}` : drawn.way;
    if (step && step !== drawn.step) this.page.fit((this.wanted = this.near(step).toBounds(250)));
    else if (places !== drawn.places || way !== drawn.way) {
      const line = isStale ? [] : (route?.geometry.coordinates ?? []);
      const points = [...trip.stops.filter(Boolean).map(({ lon, lat }) => [lon, lat]), ...line];
      this.wanted = points.length ? L.latLngBounds(points.map((each) => this.near(each))) : null;
      const isSpeck = line.length && this.map.getBoundsZoom(this.wanted) > this.map.getZoom() + 2.5;
      if (isSpeck || (way !== drawn.way && !drawn.way)) this.page.fit(this.wanted);
      this.keepInView();
    }
    this.drawn = { places, route, isStale, step, way };
  }

  keepInView() {
    const { wanted, page } = this;
    if (wanted && !page.freeBounds().pad(-0.02).contains(wanted)) page.fit(wanted);
  }

  drawPins(stops) {
    this.pins.clearLayers();
    stops.forEach((stop, index) => {
      if (!stop) return;
      const icon = L.divIcon({ className: "ge-pin", html: letterOf(index), iconSize: [26, 26] });
      const options = { icon, draggable: true, keyboard: false, title: "Drag to move" };
      const pin = L.marker(this.near([stop.lon, stop.lat]), options).addTo(this.pins);
      pin.on("dragend", () => this.planner.splice(index, 1, this.stopAt(pin.getLatLng())));
      pin.on("click", () => {}); // with no listener, Leaflet would pass the click to the map
    });
  }

  drawLines({ answer, trip, isStale }, chosen) {
    this.lines.clearLayers();
    if (!chosen) return;
    const opacity = isStale ? 0.35 : 1;
    const line = (points, style) =>
      L.polyline(
        points.map((each) => this.near(each)),
        { opacity, interactive: false, ...style },
      ).addTo(this.lines);
    answer.routes.forEach((route, index) => {
      if (route === chosen) return;
      const style = { color: "#8fb4cc", weight: 6, className: "ge-alternative" };
      const other = line(route.geometry.coordinates, {
        ...style,
        interactive: true,
        bubblingMouseEvents: false,
      });
      other.on("click", () => this.planner.change({ route: index }));
    });
    line(chosen.geometry.coordinates, { color: "#fff", weight: 9 });
    line(chosen.geometry.coordinates, { color: ROUTE_BLUE, weight: 5, className: "ge-route" });
    if (isStale) return;
    trip.stops.filter(Boolean).forEach(({ lon, lat }, at) => {
      const style = { color: "#1d2733", weight: 2.5, dashArray: "2 6", className: "ge-gap" };
      const { location, distance: metres } = answer.waypoints[at];
      if (metres > 3) line([[lon, lat], location], style);
    });
  }
}
