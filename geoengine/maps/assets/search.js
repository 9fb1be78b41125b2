// Search for a street among the background's roads.

const MOST_FOUND = 6;
const STREET_GAP = 0.003; // pixels at zoom 0: some 300 m

const folded = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();

/** Split the parts of one name into streets, since a region may have many of that name. */
function streetsAmong(shapes, parts) {
  let streets = [];
  for (const part of parts) {
    const [left, top, right, bottom] = boxOf(shapes, [part]);
    const isNear = ({ box }) =>
      Math.max(box[0] - right, left - box[2], box[1] - bottom, top - box[3]) < STREET_GAP;
    const joined = [part, ...streets.filter(isNear).flatMap((street) => street.parts)];
    streets = streets.filter((street) => !isNear(street));
    streets.push({ shapes, parts: joined, box: boxOf(shapes, joined) });
  }
  return streets;
}

/** Return the streets whose names hold every word: an exact name first, then the nearest. */
function findStreets(page, query) {
  const words = folded(query).split(/\s+/).filter(Boolean),
    centre = page.freeBounds().getCenter();
  const found = page.content.backgrounds.flatMap(({ shapes, names }) => {
    names.folded ??= names.texts.map(folded);
    const parts = names.folded.map((name) => words.every((word) => name.includes(word)) && []);
    names.values.forEach((name, part) => parts[name] && parts[name].push(part));
    return parts.flatMap((own, name) =>
      streetsAmong(shapes, own || []).map((street) => ({
        ...street,
        name: names.texts[name],
        isExact: names.folded[name] === words.join(" "),
        km: boundsOfBox(page.map, street.box).getCenter().distanceTo(centre) / 1000,
      })),
    );
  });
  return found.sort((a, b) => b.isExact - a.isExact || a.km - b.km).slice(0, MOST_FOUND);
}

function streetSearch(page) {
  const results = Object.assign(element("div"), { ariaLive: "polite" });
  const label = "Find a street",
    box = Object.assign(element("input"), { type: "search", placeholder: label, ariaLabel: label });
  const rowOfStreet = ({ shapes, parts, name, km }) => {
    const row = element("button", element("span", name), element("b", `${km.toFixed(1)} km away`));
    row.onclick = () => {
      box.value = name;
      results.replaceChildren();
      page.showParts(shapes, parts);
    };
    return row;
  };
  box.oninput = () => {
    if (box.value.trim().length < 2) return results.replaceChildren();
    const rows = findStreets(page, box.value).map(rowOfStreet);
    results.replaceChildren(...rows, rows.length ? "" : element("p.note", "No such street here."));
  };
  box.onkeydown = ({ key }) => key === "Enter" && results.querySelector("button")?.click();
  return element("div.search", box, results);
}
