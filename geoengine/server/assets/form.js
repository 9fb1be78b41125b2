// The planner page's fields. They are made once, so that they keep the focus, and filled by `draw`.

const WHENS = { now: "Leave now", depart: "Leave at", arrive: "Arrive by" };
const RAINS = { 0: "Dry", 1: "Light rain", 6: "Moderate rain", 20: "Heavy rain", 50: "Downpour" };

const made = (name, properties, ...children) =>
  Object.assign(element(name, ...children), properties);
const button = (name, text, onclick, label = null) =>
  made(`button.${name}`, { type: "button", onclick, ariaLabel: label, title: label ?? "" }, text);
const capital = (text) => text[0].toUpperCase() + text.slice(1);

/** Set a field's value, unless it has it: that would move the caret. */
function fill(field, value) {
  if (field.value !== value) field.value = value;
}

/** Give a list its [value, text] options, unless it has them: that would close it. */
function fillList(list, options, value) {
  if (list.dataset.options !== String(options))
    list.replaceChildren(...options.map(([each, text]) => new Option(text, each)));
  list.dataset.options = options;
  fill(list, String(value));
}

/** One stop's field, with what was found for its text. */
class StopField {
  constructor(planner, index) {
    Object.assign(this, { planner, index });
    this.list = made("ul.found", { role: "listbox", id: `found-${index}` });
    this.list.onmousedown = (event) => event.preventDefault(); // the field keeps the focus
    this.input = made("input", {
      role: "combobox",
      autocomplete: "off",
      spellcheck: false,
      maxLength: 200,
      enterKeyHint: "search",
      oninput: () => planner.search(index, this.input.value),
      onfocus: () => this.input.select(),
      onblur: () => this.leave(),
      onkeydown: (event) => this.press(event),
    });
    this.input.setAttribute("aria-controls", this.list.id);
    const remove = () =>
      planner.splice(index, 1, ...(planner.state.trip.stops[2] === undefined ? [null] : []));
    this.remove = button("icon", "\u00d7", remove, `Remove ${letterOf(index)}`);
    const row = element("div.stop", element("i.pin", letterOf(index)), this.input, this.remove);
    this.root = element("div", row, this.list);
  }

  get search() {
    return this.planner.state.searches[this.index];
  }

  /** A text that is left standing is taken if it is clear, and asked about if it is not. */
  leave() {
    const { search, planner, index } = this;
    if (search && !search.text.trim()) planner.setSearch(index, null);
    else if (search && !search.isQuestion) planner.search(index, search.text, { final: true });
  }

  press(event) {
    const { search, planner, index } = this;
    const move = { ArrowDown: 1, ArrowUp: -1 }[event.key],
      chosen = search?.results?.[search.active];
    if (!search) return;
    if (move && search.results?.length) {
      const active = Math.min(Math.max(search.active + move, 0), search.results.length - 1);
      planner.setSearch(index, { ...search, active });
      event.preventDefault();
    } else if (event.key === "Escape") planner.setSearch(index, null);
    else if (event.key === "Enter" && chosen) planner.choose(index, chosen);
    else if (event.key === "Enter") planner.search(index, search.text, { final: true });
  }

  draw({ stops }) {
    const { index, input, search } = this,
      stop = stops[index];
    const role = index === 0 ? "From" : index === stops.length - 1 ? "To" : `Stop ${index}`;
    Object.assign(input, { ariaLabel: role, placeholder: `${role}: street, address or place` });
    fill(input, search?.text ?? (stop ? stop.name || positionOf(stop).replace(",", ", ") : ""));
    this.remove.disabled = !stop && stops.length === 2;

    const options = (search?.results ?? []).map((result, at) => {
      const about = [result.kind.replaceAll("_", " "), result.locality].filter(Boolean).join(", ");
      const properties = {
        role: "option",
        id: `found-${index}-${at}`,
        ariaSelected: at === search.active,
      };
      const option = made("li", properties, element("b", result.name), element("span", about));
      return Object.assign(option, { onclick: () => this.planner.choose(index, result) });
    });
    const remark =
      (search?.error && "The search is not answering. Press Enter to try again.") ||
      (search?.results?.length === 0 && "Nothing on this map has that name.") ||
      (search?.isQuestion && "Which one do you mean?");
    if (search !== this.drawn)
      this.list.replaceChildren(...(remark ? [element("li.remark", remark)] : []), ...options);
    this.drawn = search;
    input.ariaExpanded = options.length > 0;
    input.setAttribute("aria-activedescendant", options[search?.active]?.id ?? "");
  }
}

class Form {
  constructor(planner, page) {
    Object.assign(this, { planner, fields: [], stops: element("div") });
    const trip = () => planner.state.trip;
    const list = (ariaLabel, changes) =>
      made("select", {
        ariaLabel,
        onchange: ({ target }) => planner.change(changes(target.value)),
      });
    const now = () => localTime(Date.now(), planner.timezone);
    this.when = list("When", (when) => ({ when, time: trip().time || now() }));
    this.second = list("Which of the two", (value) => ({ isSecond: value === "true" }));
    this.vehicle = list("Vehicle", (vehicle) => ({ vehicle }));
    this.rain = list("Rain", (value) => ({ rain: value ? Number(value) : null }));
    this.time = made("input", { type: "datetime-local", ariaLabel: "Local date and time" });
    this.time.onchange = () => planner.change({ time: this.time.value, isSecond: false });
    const onchange = () =>
      planner.change({ avoid: AVOIDABLE.filter((_, i) => this.avoid[i].checked) });
    this.avoid = AVOIDABLE.map(() => made("input", { type: "checkbox", onchange }));
    const avoid = this.avoid.map((box, i) => element("label", box, AVOIDABLE[i]));
    this.add = button("link", "Add a stop", () => {
      const index = trip().stops.length - 1;
      planner.splice(index, 0, null);
      this.fields[index].input.focus();
    });
    const reverse = button("link", "Reverse", () =>
      planner.change({ stops: trip().stops.toReversed() }),
    );
    page.sections.className = "ge-planner";
    page.sections.append(
      element(
        "section.form",
        element("h2", "Plan a trip"),
        element(
          "div",
          this.stops,
          element("div.row", this.add, reverse),
          element("div.row", this.when, this.time),
          element("div.row", this.second),
          element("div.row", this.vehicle, this.rain),
          element("div.row", "Avoid", ...avoid),
        ),
      ),
    );
  }

  draw({ trip, health }) {
    const { fields, planner } = this,
      { stops, when, time } = trip;
    while (fields.length > stops.length) fields.pop().root.remove();
    while (fields.length < stops.length) {
      fields.push(new StopField(planner, fields.length));
      this.stops.append(fields.at(-1).root);
    }
    for (const field of fields) field.draw(trip);
    this.add.disabled = stops.length === MOST_STOPS;

    fillList(this.when, Object.entries(WHENS), when);
    fill(this.time, time);
    this.time.hidden = when === "now";
    const isTwice = when !== "now" && isTime(time) && momentsOf(time, planner.timezone).length > 1;
    const twice = [
      [false, "Before the clocks go back"],
      [true, "After the clocks go back"],
    ];
    fillList(this.second, twice, trip.isSecond);
    this.second.parentNode.hidden = !isTwice;

    const vehicle = trip.vehicle || planner.usualVehicle;
    const profiles = new Set([...(health?.profiles ?? []), vehicle]);
    fillList(
      this.vehicle,
      [...profiles].map((each) => [each, capital(each)]),
      vehicle,
    );
    const amounts = [...new Set([...Object.keys(RAINS).map(Number), trip.rain ?? 0])];
    const rains = amounts.map((mm) => [mm, mm ? `${RAINS[mm] ?? "Rain"}, ${mm} mm/h` : RAINS[0]]);
    if (health?.live?.rain)
      fillList(this.rain, [["", "Rain as reported"], ...rains], trip.rain ?? "");
    else fillList(this.rain, rains, trip.rain ?? 0);
    this.avoid.forEach((box, i) => (box.checked = trip.avoid.includes(AVOIDABLE[i])));
  }
}
