// Axes, histograms and curves on a canvas. On a log axis, every place is a log10.

const COLOURS = {};

/** From the style sheet, which has a set for light and a set for dark. */
function readColours() {
  const style = getComputedStyle(document.documentElement);
  for (const name of ["all", "kept", "ink", "muted", "rule", "brush", "observed", "value"]) {
    COLOURS[name] = style.getPropertyValue(`--${name}`);
  }
}

const BINS = 24;

/** `value`, with digits enough to tell it from another that is `gap` away. */
function format(value, gap) {
  if (Math.abs(value) < 1e-6 * gap || !value) return "0";
  const digits = Math.min(15, Math.max(2, Math.ceil(Math.log10(Math.abs(value) / gap) + 1.5)));
  const rounded = Number(value.toPrecision(digits));
  const plain = Math.abs(rounded) >= 1e-3 && (Math.abs(rounded) < 1e5 || digits > 5);
  return (plain ? String(rounded) : rounded.toExponential().replace("+", "")).replaceAll("-", "−");
}

function describe(axis, place, gap) {
  if (axis.choices) return axis.choices[Math.round(place)];
  return axis.log ? format(10 ** place, 10 ** place * Math.min(1, gap)) : format(place, gap);
}

function roundValues(low, high, most) {
  const power = 10 ** Math.floor(Math.log10((high - low) / most));
  const step = power * [1, 2, 5, 10].find((factor) => (high - low) / (factor * power) <= most);
  const first = Math.ceil(low / step - 1e-9);
  const count = Math.floor(high / step + 1e-9) - first + 1;
  return { step, values: Array.from({ length: count }, (_, k) => (first + k) * step) };
}

/** Pairs of a place and its label. */
function ticks(axis, [low, high], most) {
  if (axis.choices) return axis.choices.map((choice, place) => [place, choice]);
  if (!axis.log) {
    const { step, values } = roundValues(low, high, most);
    return values.map((value) => [value, format(value, step)]);
  }
  if (high - low < 0.7) {
    return ticks({}, [10 ** low, 10 ** high], most)
      .map(([value, text]) => [Math.log10(value), text]);
  }
  const factors = high - low < 0.5 * most ? [1, 3] : [1];
  return roundValues(Math.floor(low), Math.ceil(high), Math.ceil(high) - Math.floor(low)).values
    .flatMap((power) => factors.map((factor) => factor * 10 ** power))
    .map((value) => [Math.log10(value), format(value, value)])
    .filter(([place]) => place >= low && place <= high);
}

/** Clears the canvas, at the screen's own resolution. */
function prepare(canvas) {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight];
  [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = `11px ${getComputedStyle(canvas).fontFamily}`;
  return { pen, width, height };
}

const scale = ([low, high], start, end) => (place) =>
  start + ((place - low) / (high - low || 1)) * (end - start);

function fill(pen, colour, ...rectangle) {
  pen.fillStyle = colour;
  pen.fillRect(...rectangle);
}

/** Leaves out any label that would run into the one before it. */
function drawBase(pen, marks, across, left, right, base) {
  fill(pen, COLOURS.muted, left, base, right - left, 0.7);
  let free = -Infinity;
  for (const [place, text] of marks) {
    const width = pen.measureText(text).width;
    const start = Math.max(0, Math.min(across(place) - width / 2, right - width));
    if (start < free) continue;
    pen.fillRect(across(place) - 0.5, base, 1, 3);
    pen.fillText(text, start, base + 14);
    free = start + width + 6;
  }
}

function drawHistogram(canvas, axis, kept, brush) {
  const { pen, width, height } = prepare(canvas);
  const [across, base] = [scale(axis.limits, 0, width), height - 18];
  const bins = axis.choices?.length ?? BINS;
  const [all, chosen] = [Array(bins).fill(0), Array(bins).fill(0)];
  axis.values.forEach((value, row) => {
    const bin = Math.floor((across(value) / width) * bins * (1 - 1e-9));
    if (value === null || !(bin >= 0 && bin < bins)) return;
    all[bin] += 1;
    chosen[bin] += kept[row];
  });
  const observed = (axis.observed ?? []).map(([low, value, high]) =>
    [across(low ?? axis.limits[0]), value, across(high ?? axis.limits[1])]);
  for (const [start, , end] of observed) fill(pen, COLOURS.observed, start, 0, end - start, base);
  if (brush) fill(pen, COLOURS.brush, across(brush[0]), 0, across(brush[1]) - across(brush[0]), base);
  const tallest = Math.max(1, ...all) / (base - 6);
  for (const [colour, counts] of [[COLOURS.all, all], [COLOURS.kept, chosen]]) {
    counts.forEach((count, bin) =>
      fill(pen, colour, (bin * width) / bins + 0.5, base, width / bins - 1, -count / tallest));
  }
  for (const end of brush ?? []) fill(pen, COLOURS.ink, across(end) - 0.5, 0, 1, base);
  for (const [start, value, end] of observed) {
    fill(pen, COLOURS.value, start, 0, end - start, 2);
    if (value !== null) fill(pen, COLOURS.value, across(value) - 1, 0, 2, base);
  }
  drawBase(pen, ticks(axis, axis.limits, Math.max(5, width / 55)), across, 0, width, base);
}

/** `centre` is taken off the values at each x. */
function drawCurves(canvas, curve, kept, centre) {
  const { pen, width, height } = prepare(canvas);
  const ends = curve.limits.flatMap((limits, k) =>
    [...limits, ...curve.observed[k].flat().filter((end) => end !== null)]
      .map((end) => end - centre[k]));
  const limits = [Math.min(...ends), Math.max(...ends)];
  const marks = ticks(curve, limits, Math.max(7, height / 45));
  const left = 8 + Math.max(0, ...marks.map(([, text]) => pen.measureText(text).width));
  const [span, base] = [[curve.x[0], curve.x.at(-1)], height - 18];
  const [across, up] = [scale(span, left + 6, width - 6), scale(limits, base - 3, 7)];
  for (const [place, text] of marks) {
    fill(pen, COLOURS.rule, left, up(place), width, 1);
    pen.fillStyle = COLOURS.muted;
    pen.fillText(text, left - 5 - pen.measureText(text).width, up(place) + 4);
  }
  drawBase(pen, ticks({}, span, Math.max(6, width / 70)), across, left, width, base);
  pen.rect(left, 0, width, base);
  pen.clip();
  const count = kept.reduce((sum, one) => sum + one, 0);
  for (const [wanted, colour, alpha] of [[0, COLOURS.all, 0.5], [1, COLOURS.kept, 2.5 / count ** 0.55]]) {
    [pen.strokeStyle, pen.globalAlpha] = [colour, Math.min(1, alpha)];
    kept.forEach((isKept, row) => {
      if (isKept !== wanted) return;
      pen.beginPath();
      curve.values.forEach((values, k) => {
        if (values[row] !== null) pen.lineTo(across(curve.x[k]), up(values[row] - centre[k]));
      });
      pen.stroke();
    });
  }
  pen.globalAlpha = 1;
  curve.observed.forEach((observed, k) => {
    for (const [low, value, high] of observed) {
      const [x, at] = [across(curve.x[k]), (place) => up(place - centre[k])];
      const [top, bottom] = [high === null ? 0 : at(high), low === null ? base : at(low)];
      fill(pen, COLOURS.value, x - 0.75, top, 1.5, bottom - top);
      if (value !== null) fill(pen, COLOURS.value, x - 2.5, at(value) - 2.5, 5, 5);
    }
  });
}
