// Draws layers on one canvas, and finds the feature under the pointer.

const NO_VALUE = "#9aa0a6";
const FAINT = 0.33; // the opacity of a feature with a caveat
const ROAD_GREYS = ["#c3c1b9", "#c8c6bf", "#cfcdc6", "#d4d2cc", "#dad8d2", "#e2e0db", "#e2e0db"];
const FONT = '-apple-system, "Segoe UI", Roboto, "Noto Sans", sans-serif';
const NAME_STYLE = { strokeStyle: "#f7f6f2e0", lineWidth: 3, lineJoin: "round" };
// For a city, a town, a borough, a suburb and all smaller: metres a pixel from and to, and size.
const LOCALITY_STYLES = [[8, 1e5, 16], [5, 400, 14], [3, 100, 13], [1, 50, 12], [1, 25, 11]];
const STROKES_AT_ONCE = 100; // browsers slow down on paths with very many lines

/** The part of the world that the canvas covers. Canvas x is world x times `scale`, less `left`. */
function viewOf(map, margin) {
  const bounds = map.getPixelBounds(),
    size = bounds.getSize(),
    scale = 2 ** map.getZoom();
  const metresPerPixel = (156543 * Math.cos((map.getCenter().lat * Math.PI) / 180)) / scale;
  return {
    scale,
    metresPerPixel,
    left: bounds.min.x - margin,
    top: bounds.min.y - margin,
    width: size.x + 2 * margin,
    height: size.y + 2 * margin,
    growth: Math.max(0.17, Math.min(2.6, (2.4 / metresPerPixel) ** 0.48)),
  };
}

/** Return the parts that reach into a box of canvas pixels. */
function partsWithin(shapes, view, left, top, right, bottom) {
  const { box } = shapes,
    { scale } = view,
    parts = [];
  const west = (view.left + left) / scale,
    east = (view.left + right) / scale;
  const north = (view.top + top) / scale,
    south = (view.top + bottom) / scale;
  for (let at = 0; at < box.length; at += 4) {
    if (box[at] <= east && box[at + 2] >= west && box[at + 1] <= south && box[at + 3] >= north)
      parts.push(at / 4);
  }
  return parts;
}

const partsInView = (shapes, view) =>
  partsWithin(shapes, view, -20, -20, view.width + 20, view.height + 20);

/** Return a part as canvas x, y, x, y..., moved `shift` pixels to the right of its direction. */
function pixelsOf(shapes, part, view, shift = 0) {
  const points = [],
    last = shapes.first[part + 1] - 1;
  for (let i = shapes.first[part]; i <= last; i++) {
    const x = shapes.x[i] * view.scale - view.left,
      y = shapes.y[i] * view.scale - view.top;
    const n = points.length;
    const isClose =
      n > 0 && Math.abs(x - points[n - 2]) + Math.abs(y - points[n - 1]) < 1.5 + Math.abs(shift);
    if (isClose && i === last && n > 2) points.length -= 2;
    if (!isClose || i === last) points.push(x, y);
  }
  return shift ? shifted(points, shift) : points;
}

function shifted(points, shift) {
  const moved = [];
  let beforeX, beforeY;
  for (let i = 0; i < points.length; i += 2) {
    const at = Math.min(i, points.length - 4);
    const dx = points[at + 2] - points[at],
      dy = points[at + 3] - points[at + 1];
    const length = Math.sqrt(dx * dx + dy * dy) || 1,
      afterX = -dy / length,
      afterY = dx / length;
    if (i === 0) ((beforeX = afterX), (beforeY = afterY));
    const mitre = shift / Math.max(0.7, 1 + beforeX * afterX + beforeY * afterY);
    moved.push(points[i] + (beforeX + afterX) * mitre, points[i + 1] + (beforeY + afterY) * mitre);
    ((beforeX = afterX), (beforeY = afterY));
  }
  return moved;
}

function trace(context, points) {
  context.moveTo(points[0], points[1]);
  for (let i = 2; i < points.length; i += 2) context.lineTo(points[i], points[i + 1]);
}

function sizeOf(layer, feature, view) {
  const size =
    layer.size * (layer.sizes ? layer.sizes[feature] : 1) * (layer.shrinks ? view.growth : 1);
  return Math.max(size, { lines: 0.3, points: 2, crosses: 4 }[layer.kind] ?? 0);
}

function outlineOf(layer, part, view) {
  const feature = featureOf(layer.shapes, part);
  return pixelsOf(
    layer.shapes,
    part,
    view,
    layer.sides ? layer.sides[feature] * sizeOf(layer, feature, view) : 0,
  );
}

/** Return a class's place in the drawing order, from 1. */
function levelOf(measure, index) {
  if (measure?.top === "both") return 500 + Math.abs(4 * index - 2 * measure.colours.length + 1);
  return measure?.top === "low" ? 999 - index : index + 1;
}

/** Return the visible parts in groups of one colour and size, in drawing order. */
function batchesOf(layer, view) {
  const measure = layer.measures[layer.shown],
    batches = new Map();
  for (const part of partsInView(layer.shapes, view)) {
    const feature = featureOf(layer.shapes, part),
      index = layer.classes[feature];
    const level = index < 0 ? 0 : levelOf(measure, index);
    const opacity = layer.faint?.[feature] ? FAINT : layer.opacity;
    const key =
      (opacity === FAINT || index < 0 ? 0 : 1e6) +
      level * 1000 +
      Math.round(10 * (layer.sizes ? layer.sizes[feature] : 1));
    if (!batches.has(key)) {
      const colour = index < 0 ? NO_VALUE : measure ? measure.colours[index] : layer.colour;
      batches.set(key, { key, colour, opacity, size: sizeOf(layer, feature, view), parts: [] });
    }
    batches.get(key).parts.push(part);
  }
  return [...batches.values()].sort((a, b) => a.key - b.key);
}

function stroke(context, items, colour, width, draw) {
  Object.assign(context, { strokeStyle: colour, lineWidth: width });
  context.lineCap = width > 2 ? "round" : "butt";
  context.lineJoin = width > 2 ? "round" : "bevel";
  for (let start = 0; start < items.length; start += STROKES_AT_ONCE) {
    context.beginPath();
    for (const item of items.slice(start, start + STROKES_AT_ONCE)) draw(item);
    context.stroke();
  }
}

function dot(context, [x, y], size, colour, casing) {
  context.beginPath();
  context.arc(x, y, size / 2, 0, 2 * Math.PI);
  if (casing && size > 5) Object.assign(context, { strokeStyle: casing, lineWidth: 3 }).stroke();
  Object.assign(context, { fillStyle: colour }).fill();
}

function pin(context, point, letter, colour) {
  dot(context, point, 24, colour, "#fff");
  Object.assign(context, { font: `700 13px ${FONT}`, fillStyle: "#fff" }).fillText(
    letter,
    point[0],
    point[1] + 1,
  );
}

function chevrons(context, points, size) {
  const spacing = 70,
    reach = size * 0.26;
  for (let i = 0, next = spacing / 2; i + 2 < points.length; i += 2) {
    const dx = points[i + 2] - points[i],
      dy = points[i + 3] - points[i + 1],
      length = Math.hypot(dx, dy);
    for (; next < length && length < 1e5; next += spacing) {
      const x = points[i] + (dx * next) / length,
        y = points[i + 1] + (dy * next) / length;
      const u = (dx / length) * reach,
        v = (dy / length) * reach;
      trace(context, [x - u - v, y - v + u, x + u / 2, y + v / 2, x - u + v, y - v - u]);
    }
    next = Math.max(0, next - length);
  }
}

const PAINTERS = {
  lines(context, layer, batches, view) {
    const line = (part) => trace(context, outlineOf(layer, part, view));
    if (layer.casing)
      for (const { parts, size } of batches) stroke(context, parts, layer.casing, size + 3, line);
    for (const { parts, colour, size, opacity } of batches) {
      context.globalAlpha = opacity;
      stroke(context, parts, colour, size, line);
    }
    if (!layer.arrows) return;
    for (const { parts, size } of batches) {
      stroke(context, parts, "#fff", 1.4, (part) =>
        chevrons(context, outlineOf(layer, part, view), size),
      );
    }
  },
  areas(context, layer, batches, view) {
    for (const { parts, colour } of batches) {
      Object.assign(context, {
        fillStyle: colour,
        strokeStyle: layer.casing ?? colour,
        lineWidth: 1,
      });
      context.beginPath();
      parts.forEach((part, i) => {
        trace(context, outlineOf(layer, part, view));
        if (featureOf(layer.shapes, part) === featureOf(layer.shapes, parts[i + 1])) return;
        context.globalAlpha = layer.opacity;
        context.fill("evenodd");
        if (!layer.measures.length && !layer.casing) context.globalAlpha = 1;
        context.stroke();
        context.beginPath();
      });
    }
  },
  points(context, layer, batches, view) {
    const hub = layer.hubs && pixelsOf(layer.hubs, layer.controls[0].chosen, view);
    if (hub && layer.count <= 300) {
      context.globalAlpha = 0.45;
      for (const { parts, colour } of batches) {
        stroke(context, parts, colour, 1.5, (part) =>
          trace(context, [...hub, ...outlineOf(layer, part, view)]),
        );
      }
      context.globalAlpha = 1;
    }
    for (const { parts, colour, size, opacity } of batches) {
      // A pale dot would read as another class, so one with a caveat is a ring.
      const [fill, rim] = opacity === FAINT ? ["#fff", colour] : [colour, layer.casing];
      const inner = opacity === FAINT ? Math.max(size - 3, 5.5) : size;
      for (const part of parts) dot(context, outlineOf(layer, part, view), inner, fill, rim);
    }
    if (hub) pin(context, hub, "A", "#1d2733");
  },
  crosses(context, layer, batches, view) {
    for (const { parts, colour, size } of batches) {
      stroke(context, parts, colour, size / 4, (part) => {
        const [x, y] = outlineOf(layer, part, view),
          r = size / 2;
        trace(context, [x - r, y - r, x + r, y + r]);
        trace(context, [x - r, y + r, x + r, y - r]);
      });
    }
  },
  pins(context, layer, batches, view) {
    for (const { parts, colour } of batches) {
      for (const part of parts)
        pin(context, outlineOf(layer, part, view), layer.letters[part], colour);
    }
  },
};

/** Paint a broad band under some parts, to point them out. */
function paintHighlight(context, { shapes, parts }, view) {
  stroke(context, parts, "#ffe14d", 12 + 4 * view.growth, (part) =>
    trace(context, pixelsOf(shapes, part, view)),
  );
}

function paintLayer(context, layer, view) {
  context.globalAlpha = layer.opacity;
  PAINTERS[layer.kind](context, layer, batchesOf(layer, view), view);
  context.globalAlpha = 1;
}

/** Return a background's roads as a layer. */
function roadLayer({ shapes, ranks, sizes }) {
  const measures = [{ colours: ROAD_GREYS, top: "low" }];
  return {
    kind: "lines",
    shapes: project(shapes),
    classes: ranks,
    sizes,
    measures,
    shown: 0,
    size: 3.4,
    shrinks: true,
    opacity: 1,
  };
}

/** Write the names of the towns and districts that suit the scale. Return the spots they take. */
function paintLocalities(context, { shapes, kinds, texts }, view) {
  const taken = [];
  for (const part of partsInView(shapes, view)) {
    const [nearest, farthest, size] = LOCALITY_STYLES[Math.min(kinds[part], 4)];
    if (view.metresPerPixel < nearest || view.metresPerPixel > farthest) continue;
    Object.assign(context, NAME_STYLE, { font: `600 ${size}px ${FONT}`, fillStyle: "#69737e" });
    const [x, y] = pixelsOf(shapes, part, view),
      spots = spotsAlong(context, texts[part], x, y, 0);
    if (isTaken(spots, taken, 60)) continue;
    taken.push(...spots);
    context.strokeText(texts[part], x, y);
    context.fillText(texts[part], x, y);
  }
  return taken;
}

function spotsAlong(context, text, x, y, angle) {
  const half = context.measureText(text).width / 2,
    spots = [];
  for (let d = -half; d < half + 12; d += 12)
    spots.push([x + d * Math.cos(angle), y + d * Math.sin(angle)]);
  return spots;
}

const isTaken = (spots, taken, gap) =>
  spots.some(([u, v]) => taken.some(([s, t]) => Math.abs(u - s) + Math.abs(v - t) < gap));

/** Write each road's name once, along its longest piece, where it hides no other name. */
function paintNames(context, { shapes, ranks, names }, view, taken) {
  const smallest = view.metresPerPixel < 3.5 ? 4 : view.metresPerPixel < 9 ? 3 : 1,
    candidates = [];
  if (view.metresPerPixel > 25) return;
  for (const part of partsInView(shapes, view)) {
    if (ranks[part] > smallest || !names.texts[names.values[part]]) continue;
    const points = pixelsOf(shapes, part, view);
    const [x, y] = points,
      [endX, endY] = points.slice(-2),
      chord = Math.hypot(endX - x, endY - y);
    const middle = [(x + endX) / 2, (y + endY) / 2];
    if (chord < 28 || distanceToLine(points, ...middle) > 4) continue;
    candidates.push({
      part,
      middle,
      angle: Math.atan((endY - y) / (endX - x)),
      merit: chord / (2 + ranks[part]),
    });
  }
  candidates.sort((a, b) => b.merit - a.merit);

  const done = new Set();
  Object.assign(context, NAME_STYLE, { font: `11px ${FONT}`, fillStyle: "#4b535c" });
  for (const {
    part,
    middle: [x, y],
    angle,
  } of candidates) {
    const name = names.texts[names.values[part]];
    if (done.has(name) || done.size >= 45 || name.length > 40) continue;
    const spots = spotsAlong(context, name, x, y, angle);
    if (isTaken(spots, taken, 42)) continue;
    done.add(name);
    taken.push(...spots);
    context.save();
    context.translate(x, y);
    context.rotate(angle);
    const lift = -7 - 3.6 * view.growth; // beside the road, so that its colour stays in sight
    context.strokeText(name, 0, lift);
    context.fillText(name, 0, lift);
    context.restore();
  }
}

function distanceToLine(points, x, y) {
  let least = Math.hypot(points[0] - x, points[1] - y);
  for (let i = 0; i + 2 < points.length; i += 2) {
    const dx = points[i + 2] - points[i],
      dy = points[i + 3] - points[i + 1];
    const u = x - points[i],
      v = y - points[i + 1];
    const along = Math.max(0, Math.min(1, (u * dx + v * dy) / (dx * dx + dy * dy || 1)));
    least = Math.min(least, Math.hypot(u - along * dx, v - along * dy));
  }
  return least;
}

function encloses(ring, x, y) {
  let inside = false;
  for (let i = 0; i + 2 < ring.length; i += 2) {
    const [x0, y0, x1, y1] = ring.slice(i, i + 4);
    if (y0 > y !== y1 > y && x < x0 + ((y - y0) * (x1 - x0)) / (y1 - y0)) inside = !inside;
  }
  return inside;
}

/** Return the feature of a layer at a canvas pixel, or undefined. */
function featureAt(layer, view, x, y) {
  const parts = partsWithin(layer.shapes, view, x - 25, y - 25, x + 25, y + 25);
  const inside = new Set();
  let found,
    least = Infinity;
  for (const part of parts) {
    const feature = featureOf(layer.shapes, part),
      outline = outlineOf(layer, part, view);
    if (layer.kind === "areas") {
      if (encloses(outline, x, y) && !inside.delete(feature)) inside.add(feature); // twice is a hole
      continue;
    }
    const distance = distanceToLine(outline, x, y);
    if (distance < least && distance <= sizeOf(layer, feature, view) / 2 + 4)
      ((found = feature), (least = distance));
  }
  return layer.kind === "areas" ? [...inside].pop() : found;
}
