// The planner page's answer in words: the time, what it rests on, the best time to go, directions.

const ROUTE_BLUE = "#0072b2";
const FAR_M = 30; // from a pin to its road, to be worth telling
const NEAR_MS = 2 * 3_600_000; // how far from the departure a better one is looked for

const secondsOf = (route) => route.eta?.p50_s ?? route.duration;
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const chosenRoute = ({ answer, trip }) => answer?.routes?.[trip.route] ?? answer?.routes?.[0];

function duration(seconds) {
  const minutes = Math.round(seconds / 60);
  if (minutes >= 90) return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
  return `${seconds < 1200 ? (seconds / 60).toFixed(1) : minutes} min`;
}

const span = (low, high) =>
  `${duration(low).replace(high < 5370 ? " min" : "", "")} to ${duration(high)}`;
const distance = (metres) =>
  metres < 995 ? `${Math.round(metres / 10) * 10} m` : `${(metres / 1000).toFixed(1)} km`;
const age = (seconds) =>
  seconds < 90 ? "just now" : `${duration(60 * Math.round(seconds / 60)).replace(".0", "")} ago`;

/** Put a refusal in the page's own terms. */
function complaint({ code, message }, { letters }) {
  if (code === "Unreachable") return "The server is not answering. Your trip is kept.";
  if (code === "Busy") return "The server is busy.";
  if (code === "NoRoute") return "No legal route joins these places for this vehicle at this time.";
  if (code !== "NoSegment") return capital(`${message}.`);
  const via = /^via point (\d+)/.exec(message)?.[1];
  const letter = letters.at(via ?? (message.startsWith("origin") ? 0 : -1));
  return `There is no usable road near ${letter}. Move it closer to one.`;
}

/** Say what live data an answer used, how old it is, and how far it has faded. */
function liveNotes(live) {
  const sources = { fixes: "vehicle", readings: "detector", rain: "gauge" };
  return Object.entries(sources).flatMap(([kind, noun]) => {
    if (!live?.[kind]) return [];
    const { [`${noun}s`]: count, age_s: ageS, weight } = live[kind];
    const what = `Live ${kind === "rain" ? "rain" : "traffic"} from ${counted(count, noun)}`;
    const share = weight < 0.95 ? `, counts for ${Math.round(100 * weight)}% by then` : "";
    return `${what}, last heard ${age(ageS)}${share}.`;
  });
}

class Answer {
  constructor(planner, page) {
    this.planner = planner;
    this.status = made("div.status", { role: "status" });
    this.summary = made("div.summary", { ariaLive: "polite" });
    this.more = element("div");
    this.steps = element("ol.steps");
    this.directions = element("details", element("summary", "Directions"), this.steps);
    this.head = element("section.head", this.status, this.summary);
    this.root = element("section.answer", this.more, this.directions);
    const api = made("a", { href: "docs" }, "API");
    page.sections.append(
      this.head,
      this.root,
      element("p.note", `Times are local (${planner.timezone}). `, api),
    );
  }

  draw(state) {
    const { answer, trip, question, isStale, isOffline, searches } = state,
      route = chosenRoute(state);
    const waiting = answer?.routes ? "Updating\u2026" : "Finding the route\u2026";
    const doubt =
      (isOffline && !answer?.error && "The server is not answering, so this may be out of date.") ||
      (Object.values(searches).some(Boolean) && "Choose a place from the list.");
    this.status.textContent = question.lack ?? (isStale ? waiting : doubt || "");
    for (const part of [this.head, this.root]) {
      part.ariaBusy = isStale && !question.lack;
      part.classList.toggle("ge-stale", isStale || Boolean(doubt));
    }
    this.directions.hidden = !route;
    if (answer === this.drawn?.answer && trip.route === this.drawn.route) return;
    this.drawn = { answer, route: trip.route };

    const focused = this.root.contains(document.activeElement) && document.activeElement.name;
    const summary = route
      ? [...this.figures(route, answer), ...this.gaps(answer)]
      : answer
        ? this.refusal(answer)
        : [];
    const more = route
      ? [this.choices(route, answer), ...this.notes(route, state), this.day(route, answer)]
      : [];
    this.summary.replaceChildren(...summary.filter(Boolean));
    this.more.replaceChildren(...more.filter(Boolean));
    this.steps.replaceChildren(...(route ? this.stepsOf(route, answer) : []));
    if (focused) this.root.querySelector(`[name="${focused}"]`)?.focus();
  }

  clock(ms, { beside = ms } = {}) {
    const [time, other] = [ms + 30_000, beside].map((each) =>
      localTime(each, this.planner.timezone),
    );
    return time.slice(0, 10) === other.slice(0, 10)
      ? time.slice(11)
      : time.slice(5).replace("T", " ");
  }

  refusal({ error, question }) {
    const canRetry = ["Unreachable", "Busy"].includes(error.code);
    return [
      made("p.refusal", { role: "alert" }, complaint(error, question)),
      canRetry && button("link", "Try again", () => this.planner.retry()),
      !canRetry && history.state && button("link", "Undo", () => history.back()),
    ];
  }

  figures(route, { question }) {
    const figure = (value, what) => element("div", element("b", value), what);
    const { eta } = route,
      seconds = secondsOf(route),
      arriveBy = question.moment.arrive;
    const beside = Date.parse(arriveBy ?? route.depart);
    const other = this.clock(beside + (arriveBy ? -1000 : 1000) * seconds, { beside });
    const sure = eta && arriveBy && this.clock(beside - 1000 * eta.p90_s - 30_000, { beside });
    return [
      element(
        "div.figures",
        figure(duration(seconds), "trip"),
        figure(distance(route.distance), "distance"),
        figure(other, arriveBy ? "leave" : "arrive"),
      ),
      eta && element("p.range", `8 trips in 10 take ${span(eta.p10_s, eta.p90_s)}.`),
      sure && element("p.range", `To be on time 9 times in 10, leave by about ${sure}.`),
    ];
  }

  choices(chosen, { routes }) {
    const choices = routes.map((route, index) => {
      const via = route.legs[0].summary;
      const choice = button("choice", "", () => this.planner.change({ route: index }));
      choice.append(
        element("b", duration(secondsOf(route))),
        element("span", `${distance(route.distance)}${via && ` via ${via}`}`),
      );
      return Object.assign(choice, { name: `route-${index}`, ariaPressed: route === chosen });
    });
    return (
      routes.length > 1 && made("div.choices", { role: "group", ariaLabel: "Routes" }, ...choices)
    );
  }

  gaps({ waypoints, question }) {
    return waypoints.map(({ distance: metres, name }, at) => {
      const gap = `${Math.round(metres)} m from ${name || "the nearest usable road"}`;
      const text = `${question.letters[at]} is ${gap}. That stretch is dashed, and not timed.`;
      return metres > FAR_M && element("p.warning", text);
    });
  }

  notes(route, { answer: { live, usual, routes }, trip }) {
    const sentence = (note) => capital(note).replace(/\.?$/, ".");
    const warnings = [...(route.notes ?? []), ...(route.eta?.notes ?? [])].map(sentence);
    const mm = trip.rain ?? route.eta?.rain_mm_h;
    const weather = mm === 0 ? "dry" : mm ? `${+mm.toFixed(1)} mm/h of rain` : route.rain;
    const extra = usual && secondsOf(routes[0]) - secondsOf(usual);
    const effect =
      Math.abs(extra) < 3
        ? "No slower"
        : `${duration(Math.abs(extra))} ${extra > 0 ? "slower" : "quicker"}`;
    const notes = [
      `Weather: ${weather}.`,
      ...liveNotes(live),
      usual && `${effect} than on a usual dry day.`,
      !route.eta && "Speeds come from the map, and hold at every hour.",
    ];
    return [
      ...warnings.map((text) => element("p.warning", text)),
      element("p.note", notes.filter(Boolean).join(" ")),
    ];
  }

  /** The day's profile, with the departure marked, and the quickest one near it. */
  day(route, { profile, question: { moment } }) {
    const seconds = profile && (profile.eta?.p50_s ?? profile.durations);
    if (!profile || new Set(seconds).size === 1) return null;
    const inMinutes = (values) => values?.map((each) => (each === null ? NaN : each / 60));
    const [values, low, high] = [seconds, profile.eta?.p10_s, profile.eta?.p90_s].map(inMinutes);
    const times = profile.departures.map(Date.parse),
      depart = Date.parse(route.depart);
    const leave = (at) => this.planner.change(leavingAt(times[at], this.planner.timezone));
    const marked = times.findLastIndex((time) => time <= depart);
    const labels = profile.departures.map((time) => time.slice(11, 16));
    const series = [{ values, low, high, colour: ROUTE_BLUE }];
    const chart = chartOf({ title: "Minutes, by departure", labels, series }, marked);
    const svg = chart.querySelector("svg");
    svg.onclick = ({ clientX }) => {
      const axis = svg.querySelector("line").getBoundingClientRect();
      const share = Math.min(Math.max((clientX - axis.left) / axis.width, 0), 1);
      leave(Math.round(share * (times.length - 1)));
    };

    const first = moment.depart === "now" ? depart : depart - NEAR_MS,
      last = moment.arrive ? depart : depart + NEAR_MS;
    const near = [...times.keys()].filter((at) => times[at] >= first && times[at] <= last);
    const best = near.reduce((a, b) => (values[b] < values[a] ? b : a), marked);
    const advice = `Best within two hours: leave at ${labels[best]}, ${duration(seconds[best])}`;
    const isBetter = values[best] < 0.97 * values[marked];
    chart.append(
      isBetter
        ? Object.assign(
            button("link", advice, () => leave(best)),
            { name: "best" },
          )
        : element("p.note", "No departure within two hours is much quicker."),
    );
    return chart;
  }

  stepsOf({ legs }, { question }) {
    return legs.flatMap(({ steps }, leg) =>
      steps.map(({ maneuver, distance: metres }, at) => {
        const isEnd = maneuver.type === "arrive";
        const text = isEnd ? `Arrive at ${question.letters[leg + 1]}` : maneuver.instruction;
        const step = button("step", "", () => this.planner.set({ step: maneuver.location }));
        step.append(element("span", text), isEnd ? "" : element("i", distance(metres)));
        return element("li", Object.assign(step, { name: `step-${leg}-${at}` }));
      }),
    );
  }
}
