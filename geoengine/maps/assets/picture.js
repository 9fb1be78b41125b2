// What is in view as a PNG, with its title, legend, scale bar and credit.

const INK = "#1d2733",
  GREY = "#5b6673",
  PAD = 16,
  PICTURE_RATIO = 2;

function write(context, text, x, y, font = "12px", colour = INK, textAlign = "left") {
  Object.assign(context, { font: `${font} ${FONT}`, fillStyle: colour, textAlign });
  context.fillText(text, x, y, context.canvas.width / PICTURE_RATIO - 2 * PAD);
  return context.measureText(text).width;
}

function fillBox(context, colour, ...box) {
  Object.assign(context, { fillStyle: colour }).fillRect(...box);
}

/** Paint a layer's choices and legend from `y` down, and return where they end. */
function paintLegend(context, layer, y, width) {
  const { measure, scale, keys } = legendContent(layer);
  const choices = layer.controls.map(
    ({ label, options, chosen }) => `${label}: ${options[chosen]}`,
  );
  const heading = measure && measure.label + (measure.unit && ` (${measure.unit})`);
  if (measure) write(context, [heading, ...choices].join(" \u00b7 "), PAD, (y += 20), "600 12px");
  if (scale) {
    const step = Math.min(60, (width - 2 * PAD) / scale.length);
    scale.forEach(({ colour, from }, i) => {
      fillBox(context, colour, PAD + i * step, y + 11, step - 1, 10);
      write(context, from, PAD + i * step, y + 30, "11px", INK, "center");
    });
    y += 32;
  }
  let x = Infinity;
  for (const { colour, text, isFaint } of keys) {
    if (x + 7 * text.length + 30 > width) [x, y] = [PAD, y + 18];
    context.globalAlpha = isFaint ? FAINT : 1;
    fillBox(context, colour === "#ffffff" ? "#e3e6ea" : colour, x, y - 4, 16, 8);
    context.globalAlpha = 1;
    x += 38 + write(context, text, x + 22, y);
  }
  return y;
}

function paintScaleBar(context, { width, height, metresPerPixel }) {
  const most = 120 * metresPerPixel,
    power = 10 ** Math.floor(Math.log10(most));
  const metres = power * [5, 2, 1].find((multiple) => multiple * power <= most);
  const credit = "\u00a9 OpenStreetMap contributors";
  fillBox(context, "#ffffffd0", 0, height - 22, width, 22);
  fillBox(context, INK, PAD, height - 13, metres / metresPerPixel, 3);
  const length = metres < 1000 ? `${metres} m` : `${metres / 1000} km`;
  write(context, length, PAD + metres / metresPerPixel + 6, height - 11, "11px");
  write(context, credit, width - PAD, height - 11, "11px", GREY, "right");
}

function pictureOf(page) {
  const { left, bottom } = page.covered(),
    whole = viewOf(page.map, 0);
  const view = { ...whole, left: whole.left + left, width: whole.width - left };
  view.height -= bottom;
  const sheet = (height) => {
    const size = { width: view.width * PICTURE_RATIO, height: height * PICTURE_RATIO };
    const context = Object.assign(element("canvas"), size).getContext("2d");
    context.scale(PICTURE_RATIO, PICTURE_RATIO);
    return Object.assign(context, { textAlign: "center", textBaseline: "middle" });
  };
  const map = sheet(view.height);
  fillBox(map, "#f7f6f2", 0, 0, view.width, view.height);
  page.paintGround(map, view);
  page.paintLayers(map, view);
  paintScaleBar(map, view);

  const paintWords = (context) => {
    let y = view.height;
    for (const { panel, layers } of page.scenes) {
      write(context, panel.title, PAD, (y += 26), "700 17px");
      const figures = panel.figures.map((figure) => figure.join(" ")).join(" \u00b7 ");
      for (const line of [panel.subtitle, figures].filter(Boolean))
        write(context, line, PAD, (y += 19), "12px", GREY);
      for (const { colour, label, text } of panel.bars)
        write(context, `${label}: ${text}`, PAD, (y += 19), "600 12px", colour);
      for (const layer of layers) y = paintLegend(context, layer, y, view.width);
    }
    if (page.content.note) write(context, page.content.note, PAD, (y += 20), "11px", GREY);
    return y + PAD;
  };
  const height = paintWords(sheet(1)),
    picture = sheet(height);
  fillBox(picture, "#fff", 0, 0, view.width, height);
  picture.drawImage(map.canvas, 0, 0, view.width, view.height);
  paintWords(picture);
  return picture.canvas;
}

function savePicture(page) {
  const href = pictureOf(page).toDataURL("image/png");
  Object.assign(element("a"), { href, download: `${document.title || "map"}.png` }).click();
}
