// A trip as the page's address holds it, and its local times.

const DAY_MS = 86_400_000;
const MOST_STOPS = 26;
const AVOIDABLE = ["toll", "motorway", "ferry"];

const letterOf = (index) => String.fromCharCode(65 + index);
const positionOf = ({ lon, lat }) => `${lon.toFixed(6)},${lat.toFixed(6)}`;

/** Read a trip from "#stop=LON,LAT,NAME&stop=...". Whatever makes no sense takes its default. */
function tripOf(hash) {
  const query = new URLSearchParams(hash.slice(1));
  const stops = query.getAll("stop").map((text) => {
    const [lon, lat, ...name] = text.split(",");
    const stop = { lon: parseFloat(lon), lat: parseFloat(lat), name: name.join(",") };
    return Math.abs(stop.lon) <= 180 && Math.abs(stop.lat) <= 90 ? stop : null;
  });
  while (stops.length < 2) stops.push(null);
  const when = ["depart", "arrive"].find((name) => query.has(name)) ?? "now";
  const rain = parseFloat(query.get("rain"));
  return {
    stops: stops.slice(0, MOST_STOPS),
    when,
    time: query.get(when) ?? "",
    isSecond: query.has("second"), // of an hour that the clocks repeat
    vehicle: query.get("vehicle") ?? "",
    rain: rain >= 0 ? rain : null, // null leaves it to the server
    avoid: AVOIDABLE.filter((each) => query.getAll("avoid").includes(each)),
    route: Math.max(parseInt(query.get("route")) || 0, 0),
  };
}

function hashOf({ stops, when, time, isSecond, vehicle, rain, avoid, route }) {
  const pairs = [
    ...stops.map((stop) => ["stop", stop ? [positionOf(stop), stop.name].filter(Boolean) : ""]),
    when !== "now" && [when, time],
    isSecond && ["second", 1],
    vehicle && ["vehicle", vehicle],
    rain !== null && ["rain", rain],
    ...avoid.map((each) => ["avoid", each]),
    route && ["route", route],
  ];
  const query = String(new URLSearchParams(pairs.filter(Boolean)));
  return `#${query.replaceAll("%2C", ",").replaceAll("%3A", ":")}`;
}

/** Return a moment as a datetime-local field holds it, in the network's zone. */
function localTime(ms, timeZone) {
  return new Date(ms).toLocaleString("sv-SE", { timeZone }).replace(" ", "T").slice(0, 16);
}

/** Return the moments that a local time means: none if the clocks skip it, two if they repeat it. */
function momentsOf(time, timeZone) {
  const asUtc = Date.parse(`${time}Z`);
  const offset = (ms) => Date.parse(`${localTime(ms, timeZone)}Z`) - ms;
  const moments = new Set([asUtc - offset(asUtc - DAY_MS), asUtc - offset(asUtc + DAY_MS)]);
  return [...moments].filter((ms) => localTime(ms, timeZone) === time).sort((a, b) => a - b);
}

const isTime = (time) => /^[12]\d{3}-\d\d-\d\dT\d\d:\d\d$/.test(time) && Date.parse(`${time}Z`) > 0;

/** Return the parts of a trip that make it leave at a moment. */
function leavingAt(ms, timeZone) {
  const time = localTime(ms, timeZone);
  return { when: "depart", time, isSecond: momentsOf(time, timeZone)[1] <= ms };
}

/** Return what to ask the server about a trip, or else what the trip still lacks. */
function questionOf({ stops, when, time, isSecond, vehicle, rain, avoid }, timeZone, usualVehicle) {
  const given = stops.filter(Boolean);
  if (!stops[0]) return { lack: "Type where the trip starts, or click the map." };
  if (given.length < 2) return { lack: "Type where it ends, or click the map." };
  let moment = { depart: "now" };
  if (when !== "now") {
    if (!isTime(time)) return { lack: "Choose a date and a time." };
    const moments = momentsOf(time, timeZone);
    if (!moments.length)
      return { lack: `The clocks skip ${time.slice(11)} on that day. Choose a later time.` };
    moment = { [when]: new Date(moments.at(isSecond ? -1 : 0)).toISOString() };
  }
  return {
    place: `v1/${encodeURIComponent(vehicle || usualVehicle)}/${given.map(positionOf).join(";")}`,
    letters: stops.flatMap((stop, index) => (stop ? letterOf(index) : [])),
    moment,
    options: { ...(rain !== null && { rain_mm_h: rain }), ...(avoid.length && { exclude: avoid }) },
  };
}
