// The planner page's one state. Every event changes it through `set`, which draws it all again.

const PATIENCE_MS = 30_000;
const POLL_MS = 4000;
const TYPING_MS = 150;

/** Return a service's reply, or throw an error whose `code` is the server's or "Unreachable". */
async function ask(path, options, signal) {
  const timeout = AbortSignal.timeout(PATIENCE_MS);
  let reply = {};
  try {
    const address = `${path}?${new URLSearchParams(options)}`;
    const response = await fetch(address, {
      signal: AbortSignal.any([timeout, signal ?? timeout]),
    });
    reply = await response.json();
  } catch {
    // No connection, no answer in time, or a proxy's error page: all mean the same to the reader.
  }
  if (reply?.code === "Ok") return reply;
  throw Object.assign(new Error(reply?.message), { code: reply?.code ?? "Unreachable" });
}

class Planner {
  constructor(page) {
    this.timezone = page.content.timezone;
    this.state = {
      trip: tripOf(location.hash),
      health: null, // what the server last said of itself
      isOffline: false,
      attempt: 0, // raised to ask the same question again
      answer: null, // { key, question, routes, waypoints, error, usual, profile }
      searches: {}, // by stop whose field is typed in: { text, results, active, isQuestion, error }
      step: null, // the position of the chosen direction
    };
    this.views = [new Form(this, page), new Answer(this, page), new Overlay(this, page)];
    addEventListener("popstate", () => this.set({ trip: tripOf(location.hash), searches: {} }));
    this.set({});
    if (!this.state.trip.stops.some(Boolean)) page.showAll(); // the panel now has its size
    this.poll();
  }

  get usualVehicle() {
    return this.state.health?.profiles[0] ?? "car";
  }

  get isAsking() {
    return this.request?.signal.aborted === false && this.state.answer?.key !== this.asked;
  }

  set(changes) {
    const state = Object.assign(this.state, changes);
    const question = questionOf(state.trip, this.timezone, this.usualVehicle);
    const { files, live } = state.health ?? {};
    const minute = state.trip.when === "now" && localTime(Date.now(), this.timezone);
    const key = JSON.stringify([question, minute, files, live?.version, state.attempt]);
    const hasHeard = state.health || state.isOffline;
    if (key !== this.asked && hasHeard) this.answer((this.asked = key), question);
    const shown = { ...state, question, isStale: state.answer?.key !== key };
    if (question.lack) shown.answer = state.answer = null;
    for (const view of this.views) view.draw(shown);
  }

  /** Change the trip, as a step that Back undoes. */
  change(changes, searches = changes.stops ? {} : this.state.searches) {
    const trip = { ...this.state.trip, route: 0, ...changes };
    if (hashOf(trip) !== hashOf(this.state.trip)) history.pushState("own", "", hashOf(trip));
    this.set({ trip, searches, step: null });
  }

  /** Put a stop in place of `count` stops from `index` on. With no stop, take them out. */
  splice(index, count, ...stop) {
    const searches = count === stop.length ? { ...this.state.searches, [index]: null } : {};
    this.change({ stops: this.state.trip.stops.toSpliced(index, count, ...stop) }, searches);
  }

  retry() {
    this.set({ attempt: this.state.attempt + 1 });
  }

  /** Ask for the routes, and then for what only adds to them. A later question ends all of it. */
  async answer(key, question) {
    this.request?.abort();
    if (question.lack) return;
    const { signal } = (this.request = new AbortController());
    const { place, letters, moment, options } = question;
    const add = (more) => {
      const sofar = this.state.answer?.key === key && this.state.answer;
      if (!signal.aborted) this.set({ answer: { key, question, ...sofar, ...more } });
    };
    const drawn = { steps: true, overview: "full", geometries: "geojson" };
    const alternatives = letters.length === 2 && 2;
    let found;
    try {
      found = await ask(
        `route/${place}`,
        { ...moment, ...options, ...drawn, alternatives },
        signal,
      );
    } catch (error) {
      return add({ error });
    }
    const earlier = this.state.answer; // its chart stays until the same trip's new one comes
    const isSame = JSON.stringify(earlier?.question) === JSON.stringify(question);
    add({ ...found, profile: isSame && earlier.profile });
    const [{ depart, rain }] = found.routes;
    if (Object.keys(found.live ?? {}).length > 1 || rain !== "dry") {
      const calm = { ...moment, ...options, overview: false, rain_mm_h: 0, live: false };
      ask(`route/${place}`, calm, signal).then(({ routes }) => add({ usual: routes[0] }), Boolean);
    }
    if (letters.length === 2) {
      const day = { ...options, day: depart.slice(0, 10) };
      ask(`profile/${place}`, day, signal).then((profile) => add({ profile }), Boolean);
    }
  }

  /** Learn of live data, of a new model, and of the server's going and coming back. */
  async poll() {
    if (!document.hidden || !this.state.health) {
      const health = await ask("health", {}).catch(() => null);
      const isBack = health && this.state.answer?.error?.code === "Unreachable";
      // News waits for the reply under way, or a busy feed would keep a slow server from answering.
      const isWaiting = this.state.health && this.isAsking;
      this.set({ isOffline: !health, ...(health && !isWaiting && { health }) });
      if (isBack) this.retry();
    }
    setTimeout(() => this.poll(), POLL_MS);
  }

  /** Look for what is typed in a stop's field. If it is `final`, take a clear result at once. */
  async search(index, text, { final = false } = {}) {
    const results = text.trim() ? this.state.searches[index]?.results : null;
    const search = { text, results, active: -1 };
    this.setSearch(index, search);
    if (!final) await new Promise((resolve) => setTimeout(resolve, TYPING_MS));
    if (!text.trim() || this.state.searches[index] !== search) return;
    const path = `search/v1/${encodeURIComponent(this.state.trip.vehicle || this.usualVehicle)}`;
    const reply = await ask(path, { q: text, count: 6 }).catch((error) => ({ error }));
    if (this.state.searches[index]?.text !== text) return;
    if (final && reply.is_clear) return this.choose(index, reply.results[0]);
    const isQuestion = final && reply.results?.length > 0;
    this.setSearch(index, { text, ...reply, isQuestion, active: isQuestion ? 0 : -1 });
  }

  setSearch(index, search) {
    this.set({ searches: { ...this.state.searches, [index]: search } });
  }

  choose(index, { location: [lon, lat], name, kind }) {
    this.splice(index, 1, { lon, lat, name: kind === "coordinates" ? "" : name });
  }
}

function startPlanner(content) {
  const map = L.map("map", { zoomSnap: 0.1, maxZoom: 20, zoomControl: false });
  L.control.zoom({ position: "topright" }).addTo(map.setView([0, 0], 1));
  window.planner = new Planner(window.geoengineShow(map, content));
}
