// Unpacks a scene (see packing.py and scene.py), and gives each feature's value and class.

/** Replace every packed array inside `value` with its numbers. */
function unpack(value) {
  if (value === null || typeof value !== "object") return value;
  if ("packed" in value) return unpackNumbers(value);
  for (const key of Object.keys(value)) value[key] = unpack(value[key]);
  return value;
}

function unpackNumbers({ packed, count, decimals, digits, stepwise }) {
  const bytes = atob(packed),
    numbers = new Float64Array(count),
    unit = 10 ** decimals;
  for (let i = 0, at = 0, total = 0; i < count; i++) {
    let code = 0,
      place = 1,
      byte;
    do {
      byte = bytes.charCodeAt(at++);
      code += (byte & 127) * place;
      place *= 128;
    } while (byte & 128);
    const whole = code === 0 ? NaN : code % 2 ? (code - 1) / 2 : -code / 2;
    total = stepwise ? total + whole : whole;
    numbers[i] = total / unit;
  }
  return Object.assign(numbers, { decimals, digits });
}

/** Add Web Mercator pixels at zoom 0, where each part starts, and each part's box. */
function project(shapes) {
  const { counts, lon, lat } = shapes;
  const x = (shapes.x = new Float64Array(lon.length)),
    y = (shapes.y = new Float64Array(lon.length));
  const first = (shapes.first = new Int32Array(counts.length + 1));
  const box = (shapes.box = new Float64Array(4 * counts.length));
  for (let part = 0; part < counts.length; part++) {
    first[part + 1] = first[part] + counts[part];
    let left = Infinity,
      top = Infinity,
      right = -Infinity,
      bottom = -Infinity;
    for (let i = first[part]; i < first[part + 1]; i++) {
      const sine = Math.sin((Math.max(-85.05, Math.min(85.05, lat[i])) * Math.PI) / 180);
      x[i] = 128 + (lon[i] * 128) / 180;
      y[i] = 128 - (Math.log((1 + sine) / (1 - sine)) * 64) / Math.PI;
      ((left = Math.min(left, x[i])), (right = Math.max(right, x[i])));
      ((top = Math.min(top, y[i])), (bottom = Math.max(bottom, y[i])));
    }
    ((box[4 * part] = left),
      (box[4 * part + 1] = top),
      (box[4 * part + 2] = right),
      (box[4 * part + 3] = bottom));
  }
  return shapes;
}

const featureOf = (shapes, part) => (shapes.owner ? shapes.owner[part] : part);

/** How many times its base cost a link takes when dry: its weights times the curves at one step. */
function factor(inputs, link, curves, offset) {
  const count = inputs.night.length;
  let sum = 0;
  for (let k = 0; k < count; k++) sum += inputs.weights[link * count + k] * curves[offset + k];
  return sum;
}

function factorAt({ inputs, controls }, link, [day, time, weather]) {
  const offset = (day * controls[1].options.length + time) * inputs.night.length;
  return factor(inputs, link, inputs.curves, offset) * (weather ? inputs.rainFactors[link] : 1);
}

const FORMULAS = {
  speed: {
    decimals: 1,
    value: (layer, link, choices) => layer.inputs.baseKph[link] / factorAt(layer, link, choices),
  },
  congestion: {
    decimals: 2,
    value: (layer, link, choices) =>
      Number.isNaN(layer.inputs.baseKph[link])
        ? NaN
        : factorAt(layer, link, choices) / factor(layer.inputs, link, layer.inputs.night, 0),
  },
};

const choicesOf = (layer) => layer.controls.map((control) => control.chosen);

/** Return a feature's value of a measure or a field, with the controls at `choices`. */
function valueOf(layer, column, feature, choices) {
  if (column.formula) {
    const { value, decimals } = FORMULAS[column.formula];
    return Math.round(value(layer, feature, choices) * 10 ** decimals) / 10 ** decimals;
  }
  if (!column.by_step && column.values.length === layer.count) return column.values[feature];
  let step = 0;
  for (let i = 0; i < choices.length; i++)
    step = step * layer.controls[i].options.length + choices[i];
  return column.values[column.by_step ? step : step * layer.count + feature];
}

/** Write a value of a measure or a field, with its unit. A missing one gives "". */
function written(column, value) {
  if (Number.isNaN(value)) return "";
  const { decimals, digits = 99 } = column.formula ? FORMULAS[column.formula] : column.values;
  const wholeDigits = Math.floor(Math.log10(Math.abs(value) || 1)) + 1;
  const places = Math.max(0, Math.min(decimals, digits - wholeDigits));
  const text = column.texts ? column.texts[value] : value.toFixed(places);
  return text && column.unit ? `${text} ${column.unit}` : text;
}

/** Return a value's index into a measure's colours, or -1 if it is missing. */
function classOf(measure, value) {
  let index = measure.breaks ? 0 : value;
  while (measure.breaks && value >= measure.breaks[index]) index++;
  return Number.isNaN(value) ? -1 : index;
}

/** Set `layer.classes` and `layer.faint` by feature, and `layer.applying`: the caveats in force. */
function classify(layer) {
  const measure = layer.measures[layer.shown],
    choices = choicesOf(layer),
    applying = new Set();
  layer.classes = new Int16Array(layer.count);
  layer.faint = new Uint8Array(layer.count);
  for (let feature = 0; feature < layer.count; feature++) {
    if (measure)
      layer.classes[feature] = classOf(measure, valueOf(layer, measure, feature, choices));
    for (const caveat of layer.caveats) {
      if (layer.classes[feature] < 0 || !valueOf(layer, caveat, feature, choices)) continue;
      layer.faint[feature] = 1;
      applying.add(caveat);
    }
  }
  layer.applying = [...applying];
}

/** Return the features at the end of the scale that is drawn on top, one for each name. */
function topFeatures(layer, most) {
  const measure = layer.measures[layer.shown],
    choices = choicesOf(layer),
    [names] = layer.fields;
  const score = { high: (v) => v, low: (v) => -v, both: Math.abs }[measure.top];
  const scores = new Float64Array(layer.count),
    best = new Map();
  for (let feature = 0; feature < layer.count; feature++) {
    if (layer.classes[feature] < 0 || layer.faint[feature]) continue;
    scores[feature] = score(valueOf(layer, measure, feature, choices));
    const name =
      (names?.texts && written(names, valueOf(layer, names, feature, choices))) || feature;
    if (!(scores[best.get(name)] >= scores[feature])) best.set(name, feature);
  }
  return [...best]
    .sort((a, b) => scores[b[1]] - scores[a[1]])
    .slice(0, most)
    .map(([name, feature]) => ({
      feature,
      name: name === feature ? "No name" : name,
      text: written(measure, valueOf(layer, measure, feature, choices)),
    }));
}

function prepare(layer) {
  const { counts, owner } = project(layer.shapes);
  if (layer.hubs) project(layer.hubs);
  const values = layer.measures[0]?.values;
  const steps = layer.controls.reduce((product, control) => product * control.options.length, 1);
  const shaped = owner ? (owner[owner.length - 1] ?? -1) + 1 : counts.length;
  layer.count = values ? values.length / steps : (layer.fields[0]?.values.length ?? shaped);
  layer.shown = 0;
  classify(layer);
}
