// The panel, legends, tooltips and charts. Text only ever enters the page as text nodes.

/** Make an element from "tag.class", holding texts and other elements. */
function element(name, ...children) {
  const [tag, kind] = name.split("."),
    made = document.createElement(tag);
  if (kind) made.className = `ge-${kind}`;
  made.append(...children.filter(Boolean));
  return made;
}

function styled(made, style) {
  Object.assign(made.style, style);
  return made;
}

function drawing(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

/** A row of buttons of which one is down. */
function switchOf(label, options, chosen, choose) {
  const buttons = options.map((option) => element("button", option));
  const press = (index) =>
    buttons.forEach((button, i) => button.setAttribute("aria-pressed", i === index));
  buttons.forEach((button, index) => (button.onclick = () => (press(index), choose(index))));
  press(chosen);
  return Object.assign(element("div.switch", ...buttons), { role: "group", ariaLabel: label });
}

function controlOf(control, changed) {
  const { label, kind, options, chosen } = control;
  const choose = (index) => ((control.chosen = index), changed());
  if (kind === "switch")
    return element("div.control", element("span", label), switchOf(label, options, chosen, choose));
  if (kind === "list") {
    const list = element("select");
    for (const option of options) list.append(element("option", option));
    Object.assign(list, { selectedIndex: chosen, onchange: () => choose(list.selectedIndex) });
    return element("label.control", element("span", label), list);
  }
  const shown = element("b", options[chosen]);
  const slider = Object.assign(element("input"), {
    type: "range",
    max: options.length - 1,
    value: chosen,
  });
  slider.oninput = () => (
    (shown.textContent = options[slider.value]),
    choose(Number(slider.value))
  );
  return element("label.control", element("span", label), slider, shown);
}

function keyOf(kind, colour, text, isFaint = false) {
  const mark = element(`i.${kind}`, kind === "crosses" && "\u2715");
  mark.classList.toggle("ge-faint", isFaint);
  const isWhite = colour === "#ffffff";
  return element(
    "span.key",
    styled(mark, { color: colour, boxShadow: isWhite && "0 0 0 1.5px #1d2733" }),
    text,
  );
}

/** Return what a layer's legend holds: any measure, its scale of classes, and single keys. */
function legendContent(layer) {
  const measure = layer.measures[layer.shown],
    present = new Set(layer.classes),
    keys = [];
  const sample = measure?.colours.at(-2) ?? measure?.colours[0] ?? layer.colour;
  const caveats = layer.applying.map(({ label }) => ({
    colour: sample,
    text: `${layer.kind === "points" ? "Ring" : "Pale"}: ${label[0].toLowerCase()}${label.slice(1)}`,
    isFaint: true,
  }));
  if (measure && !measure.legend) return { keys: caveats };
  if (!measure && layer.label) keys.push({ colour: layer.colour, text: layer.label });
  const scale =
    measure?.breaks?.length &&
    measure.colours.map((colour, i) => ({
      colour,
      from: i ? measure.breaks[i - 1].toLocaleString("en", { maximumSignificantDigits: 8 }) : "",
    }));
  if (measure?.breaks?.length === 0) {
    const only = measure.values.find((value) => !Number.isNaN(value));
    if (only !== undefined) keys.push({ colour: measure.colours[0], text: written(measure, only) });
  }
  measure?.texts?.forEach((text, i) => {
    if (present.has(i) || layer.controls.length) keys.push({ colour: measure.colours[i], text });
  });
  if (present.has(-1)) keys.push({ colour: NO_VALUE, text: measure.missing });
  return { measure, scale, keys: [...keys, ...caveats] };
}

function legendOf(layer) {
  const { measure, scale, keys } = legendContent(layer);
  const step = ({ colour, from }) =>
    styled(element("div", from && element("span", from)), { background: colour });
  return element(
    "div",
    measure &&
      element("div.heading", element("b", measure.label), measure.unit && ` (${measure.unit})`),
    scale && element("div.scale", ...scale.map(step)),
    element("div.keys", ...keys.map((key) => keyOf(layer.kind, key.colour, key.text, key.isFaint))),
  );
}

/** The top of a layer's scale as a list, whose rows lead to the map. */
function rankingOf(layer, page) {
  const measure = layer.measures[layer.shown];
  if (!layer.ranked || !measure?.breaks?.length) return null;
  const rows = topFeatures(layer, 10).map(({ feature, name, text }) => {
    const row = element("button", element("span", name), element("b", text));
    row.onclick = () => page.showFeature(layer, feature);
    return element("li", row);
  });
  const title = { high: "Highest", low: "Lowest", both: "Largest, up or down" }[measure.top];
  return (
    rows.length &&
    layer.count > 1 &&
    element("div.ranking", element("div.heading", title), element("ol", ...rows))
  );
}

/** A space-time diagram of a layer whose features lie end to end: time across, distance down. */
function spaceTimeOf(layer) {
  const { distances_km: edges, controls } = layer,
    measure = layer.measures[layer.shown];
  if (!edges || !controls.length) return null;
  const [width, height, left, top] = [270, 170, 34, 6],
    { options, chosen } = controls[0];
  const x = (step) => left + ((width - left) * step) / options.length;
  const y = (km) => top + ((height - top - 18) * km) / edges.at(-1);
  const svg = drawing("svg", { viewBox: `0 0 ${width} ${height}`, class: "ge-chart" });
  for (let feature = 0; feature < layer.count; feature++) {
    options.forEach((_, step) => {
      const value = valueOf(layer, measure, feature, choicesOf(layer).with(0, step));
      const fill = measure.colours[classOf(measure, value)] ?? "#e3e6ea";
      const size = {
        width: x(1) - left + 0.4,
        height: y(edges[feature + 1]) - y(edges[feature]) + 0.4,
      };
      svg.append(drawing("rect", { x: x(step), y: y(edges[feature]), ...size, fill }));
    });
  }
  const label = (text, at) => svg.append(drawing("text", at, text));
  for (const share of [0, 0.25, 0.5, 0.75, 1]) {
    const km = share * edges.at(-1),
      step = Math.floor(share * options.length);
    label(share ? km.toFixed(km < 10 ? 1 : 0) : "A", {
      x: left - 4,
      y: y(km) + 3,
      "text-anchor": "end",
    });
    if (share < 1 && !((share * 4) % 2 && options[0].length > 10))
      label(options[step], { x: x(step), y: height - 4 });
  }
  const marked = { x: x(chosen), y: top, width: x(1) - left, height: height - top - 18 };
  svg.append(drawing("rect", { ...marked, fill: "none", stroke: "#1d2733" }));
  return element("div", element("div.heading", `${measure.label} by time, and km from A`), svg);
}

/** A layer's controls above its legend, and its ranking. */
function toolsOf(layer, page) {
  const legend = element("div.legend");
  const fill = () =>
    legend.replaceChildren(
      element("div", legendOf(layer), spaceTimeOf(layer), rankingOf(layer, page)),
    );
  const changed = () => (classify(layer), fill(), page.redraw());
  const names = layer.measures.map((measure) => measure.label);
  const show = (index) => ((layer.shown = index), changed());
  fill();
  return element(
    "div",
    names.length > 1 && switchOf("Colour by", names, layer.shown, show),
    ...layer.controls.map((control) => controlOf(control, changed)),
    legend,
  );
}

function barsOf(bars) {
  const most = Math.max(...bars.map((bar) => bar.most ?? bar.high ?? bar.value)) || 1;
  const share = (value) => `${(100 * value) / most}%`;
  return bars.map(({ label, colour, text, value, low, high }) => {
    const range =
      high !== undefined &&
      styled(element("div.range"), { left: share(low), width: share(high - low) });
    const track = element(
      "div.track",
      styled(element("div"), { width: share(value), background: colour }),
      range,
    );
    return element("div.bar", element("div", element("b", label), element("span", text)), track);
  });
}

/** Lines from zero up, with their bands, and a mark at one step of the first. */
function chartOf({ title, labels, series }, marked) {
  const [width, height, left, bottom] = [270, 105, 30, 18];
  const all = series
    .flatMap(({ values, low = [], high = [] }) => [...values, ...low, ...high])
    .filter(Number.isFinite);
  const most = Math.max(...all, 0) * 1.05 || 1,
    least = Math.min(...all, 0);
  const x = (i) => left + ((width - left - 16) * i) / Math.max(labels.length - 1, 1);
  const y = (value) => 6 + ((height - bottom - 6) * (most - value)) / (most - least);
  const points = (series) =>
    Array.from(series, (value, i) => Number.isFinite(value) && `${x(i)},${y(value)}`);
  const svg = drawing("svg", { viewBox: `0 0 ${width} ${height}`, class: "ge-chart" });

  const power = 10 ** Math.floor(Math.log10((most - least) / 2));
  const step = power * [1, 2, 5, 10].find((multiple) => (most - least) / (power * multiple) <= 4);
  for (let tick = Math.ceil(least / step) * step; tick <= most; tick += step) {
    svg.append(drawing("line", { x1: left, x2: x(labels.length - 1), y1: y(tick), y2: y(tick) }));
    svg.append(
      drawing(
        "text",
        { x: left - 4, y: y(tick) + 3, "text-anchor": "end" },
        String(+tick.toPrecision(6)),
      ),
    );
  }
  const every = Math.ceil(labels.length / (labels[0].length > 10 ? 2 : 4));
  for (let i = 0; i < labels.length; i += every) {
    svg.append(
      drawing("text", { x: x(i), y: height - 4, "text-anchor": i ? "middle" : "start" }, labels[i]),
    );
  }
  for (const { values, colour, low, high } of series) {
    const known = points(values),
      steps = known.map((point, i) => point && `${known[i - 1] ? "L" : "M"}${point}`);
    const lone = known.map((point, i) => point && !known[i - 1] && !known[i + 1] && `M${point}h0`);
    const path = (parts, style) =>
      svg.append(drawing("path", { d: parts.filter(Boolean).join(""), stroke: colour, ...style }));
    const band = high ? [...points(low), ...points(high).reverse()].filter(Boolean) : [];
    if (band.length)
      path([`M${band.join("L")}z`], {
        fill: colour,
        opacity: 0.22,
        "stroke-width": band.length > 2 ? 0 : 7,
      });
    path(steps, { fill: "none", "stroke-width": 2 });
    path(lone, { "stroke-width": 6 });
  }
  const { values } = series[0];
  if (Number.isFinite(values[marked]))
    svg.append(drawing("circle", { cx: x(marked), cy: y(values[marked]), r: 3.5 }));
  const keys = series.map(({ label, colour }) => label && keyOf("lines", colour, label));
  return element("div", element("div.heading", title), svg, element("div.keys", ...keys));
}

/** One feature's part of a layer's chart. */
function rowOf(chart, feature) {
  const row = (values) =>
    values?.slice(feature * chart.labels.length, (feature + 1) * chart.labels.length);
  const series = chart.series.map((each) => ({
    ...each,
    values: row(each.values),
    low: row(each.low),
    high: row(each.high),
  }));
  return { ...chart, series };
}

/** A scene's words, controls and legends. Where scenes are stacked, each can be hidden. */
function sectionOf(scene, isStacked, page) {
  const { title, subtitle, figures, bars, chart, notes } = scene.panel;
  const body = element(
    "div",
    subtitle && element("div.subtitle", subtitle),
    figures.length &&
      element(
        "div.figures",
        ...figures.map(([value, what]) => element("div", element("b", value), what)),
      ),
    ...barsOf(bars),
    chart && chartOf(chart),
    ...scene.layers.map((layer) => toolsOf(layer, page)),
    ...notes.map((note) => element("p.note", note)),
  );
  const box = Object.assign(element("input"), { type: "checkbox", checked: !scene.hidden });
  box.onchange = () => ((body.hidden = scene.hidden = !box.checked), page.redraw());
  body.hidden = Boolean(scene.hidden);
  return element("section", element("h2", isStacked ? element("label", box, title) : title), body);
}

/** What a tooltip says of a feature. A popup adds charts, such as its values along the slider. */
function detailsOf(layer, feature, withChart) {
  const choices = choicesOf(layer),
    text = (column) => written(column, valueOf(layer, column, feature, choices));
  const [first, ...others] = layer.fields,
    isNamed = Boolean(first?.texts);
  const rows = [...layer.measures, ...(isNamed ? others : layer.fields)]
    .map((column) => [column.label, text(column) || column.missing])
    .filter(([, value]) => value)
    .map(([label, value]) => element("tr", element("th", label), element("td", value)));
  const details = element(
    "div.details",
    isNamed && element("b", text(first)),
    element("table", ...rows),
    ...layer.caveats
      .filter((caveat) => valueOf(layer, caveat, feature, choices))
      .map(({ label }) => element("p.caveat", label)),
  );

  const axis = layer.controls.findIndex((control) => control.kind === "slider"),
    measure = layer.measures[layer.shown];
  if (withChart && axis >= 0 && measure.breaks && !layer.charts.length) {
    const labels = layer.controls[axis].options;
    const values = labels.map((_, step) =>
      valueOf(layer, measure, feature, choices.with(axis, step)),
    );
    const title = measure.unit ? `${measure.label} (${measure.unit})` : measure.label;
    details.append(
      chartOf({ title, labels, series: [{ values, colour: "#0072b2" }] }, choices[axis]),
    );
  }
  if (withChart)
    details.append(...layer.charts.map((chart) => chartOf(rowOf(chart, feature), choices[axis])));
  return details;
}
