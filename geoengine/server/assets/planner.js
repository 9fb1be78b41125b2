// The front page. It follows the maps' scripts, and uses their roads, panel and chart.

const ROUTE_BLUE = "#0072b2";
const RAINS_MM_H = [0, 0.5, 1, 2, 4, 6, 10, 15, 20, 30, 50];

const minutes = (seconds) => (seconds / 60).toFixed(seconds < 1200 ? 1 : 0);
const input = (properties) => Object.assign(element("input"), properties);
const figure = (value, what) => element("div", element("b", value), what);

/** Return a moment as a datetime-local field holds it, in the network's zone. */
function localTime(moment, timeZone) {
  return moment.toLocaleString("sv-SE", { timeZone }).replace(" ", "T").slice(0, 16);
}

async function ask(service, places, options) {
  const points = places.map(({ lng, lat }) => `${lng.toFixed(6)},${lat.toFixed(6)}`).join(";");
  const response = await fetch(`${service}/v1/driving/${points}?${new URLSearchParams(options)}`);
  const reply = await response.json();
  if (reply.code !== "Ok") throw new Error(reply.message);
  return reply;
}

class Planner {
  constructor(map, page) {
    const { timezone, takesLive } = page.content;
    Object.assign(this, { map, timezone, pins: [], asked: 0 });
    this.line = L.layerGroup().addTo(map);
    this.depart = input({ type: "datetime-local", value: localTime(new Date(), timezone) });
    const min = takesLive ? -1 : 0; // a position before "dry" leaves the rain to the server
    this.rain = input({ type: "range", min, max: RAINS_MM_H.length - 1, value: min });
    this.rainText = element("b");
    this.answer = Object.assign(element("div.answer"), { ariaLive: "polite" });
    const api = Object.assign(element("a", "API"), { href: "docs" });
    page.sections.append(
      element(
        "section",
        element("h2", "Plan a trip"),
        element(
          "div",
          element("label.control", element("span", "Leave"), this.depart),
          element("label.control", element("span", "Rain"), this.rain, this.rainText),
          this.answer,
          element("p.note", `Times are local (${timezone}). `, api),
        ),
      ),
    );
    this.depart.onchange = this.rain.onchange = () => this.update();
    this.rain.oninput = () => this.showRain();
    map.on("click", ({ latlng }) => this.addPin(latlng));
    this.showRain();
    this.update();
  }

  showRain() {
    const mm = RAINS_MM_H[this.rain.value];
    this.rainText.textContent = mm === undefined ? "live" : mm ? `${mm} mm/h` : "dry";
  }

  addPin(latlng) {
    if (this.pins.length === 2) for (const pin of this.pins.splice(0)) pin.remove();
    const html = "AB"[this.pins.length];
    const icon = L.divIcon({ className: "ge-pin", html, iconSize: [22, 22] });
    const pin = L.marker(latlng, { icon, draggable: true }).addTo(this.map);
    this.pins.push(pin.on("dragend", () => this.update()));
    this.update();
  }

  async update() {
    const asked = ++this.asked,
      depart = this.depart.value;
    let parts, route;
    if (this.pins.length < 2 || !depart) {
      const next = ["Click where the trip starts.", "Click where it ends.", "Choose a departure."];
      parts = [element("div.heading", next[this.pins.length])];
    } else {
      try {
        const places = this.pins.map((pin) => pin.getLatLng().wrap());
        const mm = RAINS_MM_H[this.rain.value],
          rain = mm === undefined ? {} : { rain_mm_h: mm };
        const [found, profile] = await Promise.all([
          ask("route", places, { depart, overview: "full", geometries: "geojson", ...rain }),
          ask("profile", places, { day: depart.slice(0, 10), ...rain }),
        ]);
        [route] = found.routes;
        parts = [...this.describe(route), this.chart(profile, depart)];
      } catch (error) {
        parts = [element("div.refusal", error.message)];
      }
    }
    if (asked !== this.asked) return; // a later question has overtaken this one
    this.answer.replaceChildren(...parts.filter(Boolean));
    this.draw(route);
  }

  draw(route) {
    this.line.clearLayers();
    const points = route?.geometry.coordinates.map(([lon, lat]) => [lat, lon]);
    if (!points) return;
    const style = { interactive: false };
    L.polyline(points, { ...style, color: "#fff", weight: 9 }).addTo(this.line);
    L.polyline(points, { ...style, color: ROUTE_BLUE, weight: 5, className: "ge-route" }).addTo(
      this.line,
    );
  }

  describe({ eta, duration, distance, depart, rain }) {
    const seconds = eta?.p50_s ?? duration;
    const arrive = localTime(new Date(Date.parse(depart) + 1000 * seconds), this.timezone);
    const range = eta && {
      label: "8 trips in 10",
      text: `${minutes(eta.p10_s)} to ${minutes(eta.p90_s)} min`,
      colour: ROUTE_BLUE,
      value: eta.p50_s,
      low: eta.p10_s,
      high: eta.p90_s,
    };
    const note = eta?.rain_note;
    return [
      element(
        "div.figures",
        figure(`${minutes(seconds)} min`, eta ? "ETA" : "duration"),
        figure(`${(distance / 1000).toFixed(1)} km`, "distance"),
        figure(arrive.slice(11), "arrival"),
      ),
      range && barsOf([range])[0],
      element("p.note", `Weather: ${[rain, note].filter(Boolean).join("; ")}.`),
      !eta && element("p.note", "With no model, the map's speeds hold at every hour."),
    ];
  }

  /** The day's profile, with the departure marked. A click chooses another. */
  chart({ departures, durations, eta }, depart) {
    const inMinutes = (values) => values?.map((each) => (each === null ? NaN : each / 60));
    const series = {
      values: inMinutes(eta?.p50_s ?? durations),
      low: inMinutes(eta?.p10_s),
      high: inMinutes(eta?.p90_s),
      colour: ROUTE_BLUE,
    };
    const labels = departures.map((time) => time.slice(11, 16));
    const marked = departures.findLastIndex((time) => time.slice(0, 16) <= depart);
    const chart = chartOf({ title: "Minutes, by departure", labels, series: [series] }, marked);
    const svg = chart.querySelector("svg");
    svg.onclick = ({ clientX }) => {
      const axis = svg.querySelector("line").getBoundingClientRect();
      const share = Math.min(Math.max((clientX - axis.left) / axis.width, 0), 1);
      this.depart.value = departures[Math.round(share * (labels.length - 1))].slice(0, 16);
      this.update();
    };
    return chart;
  }
}

function startPlanner(content) {
  const map = L.map("map", { zoomSnap: 0.1, maxZoom: 20, zoomControl: false });
  L.control.zoom({ position: "topright" }).addTo(map.setView([0, 0], 1));
  window.planner = new Planner(map, window.geoengineShow(map, content));
}
