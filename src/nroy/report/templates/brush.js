// The linked view: a sample is kept if it lies within the brush of every input that has one.

function quantiles(values, ...shares) {
  const sorted = values.filter((value) => value !== null).sort((a, b) => a - b);
  return sorted.length ? shares.map((share) => sorted[Math.round(share * (sorted.length - 1))]) : [];
}

function add(parent, tag, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

function addTile(parent, axis) {
  const element = add(parent, "div", { className: axis.x ? "tile curve" : "tile" });
  const words = axis.name.split(/(?<=_)|(?<=[a-z])(?=[A-Z])/);
  add(element, "b").append(...words.flatMap((word) => [word, document.createElement("wbr")]));
  const [readout, canvas] = [add(element, "span"), add(element, "canvas")];
  Object.assign(canvas, { role: "img", ariaLabel: axis.name });
  if (axis.x) add(element, "small", { textContent: axis.across });
  return { axis, element, readout, canvas, brush: null };
}

/** Where the middle 90% of the kept values lie. */
function spread({ axis }, kept) {
  const values = axis.values.filter((_, row) => kept[row]);
  const ends = quantiles(values, 0.05, 0.95);
  if (!ends.length) return "none kept";
  if (axis.choices) return `${new Set(values).size} of ${axis.choices.length} choices`;
  const gap = axis.limits[1] - axis.limits[0];
  return `90%: ${ends.map((end) => describe(axis, end, gap / 3)).join(" to ")}`;
}

/** Dragging selects. Scrolling, a tap and the other buttons leave a selection as it is. */
function listenToPointer({ canvas, axis: { limits: [low, high] } }, get, set) {
  const placeOf = (event) => {
    const box = canvas.getBoundingClientRect();
    return low + ((event.clientX - box.left) / box.width) * (high - low);
  };
  let drag = null;
  canvas.addEventListener("pointerdown", (event) => {
    if (event.button !== 0 || event.ctrlKey || !event.isPrimary) return;
    drag = { from: event, start: placeOf(event), before: get(), begun: false };
    canvas.setPointerCapture(event.pointerId);
  });
  canvas.addEventListener("pointermove", (event) => {
    if (event.pointerId !== drag?.from.pointerId) return;
    const [across, down] = ["clientX", "clientY"].map((key) => Math.abs(event[key] - drag.from[key]));
    drag.begun ||= event.pointerType === "mouse" ? across > 2 : across > Math.max(8, 2 * down);
    if (drag.begun) set([drag.start, placeOf(event)]);
  });
  canvas.addEventListener("pointerup", (event) => {
    if (drag && !drag.begun && event.pointerType === "mouse") set(null);
  });
  canvas.addEventListener("pointercancel", () => drag && set(drag.before));
  canvas.addEventListener("lostpointercapture", () => (drag = null));
}

/** A step is a twentieth of the axis, or one choice. */
function listenToKeys({ canvas, axis: { limits: [low, high], choices } }, get, set) {
  Object.assign(canvas, { tabIndex: 0, role: "application", ariaRoleDescription: "range selector" });
  canvas.addEventListener("keydown", (event) => {
    const moves = { ArrowLeft: [-1, -1], ArrowRight: [1, 1], ArrowUp: [-1, 1], ArrowDown: [1, -1] };
    if (event.key === "Escape") set(null);
    if (!moves[event.key] || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    if (choices && !get()) return set([low, low + 1]);
    const step = choices ? 1 : (high - low) / 20;
    const ends = (get() ?? [low + 7 * step, high - 7 * step])
      .map((end, side) => Math.min(high, Math.max(low, end + moves[event.key][side] * step)));
    if (ends[1] - ends[0] > step / 2) set(ends);
  });
}

/** The ends of the selection, which can be typed, and stand in for the readout while there is one. */
function addEnds(input, set) {
  const { axis, readout, canvas } = input;
  const box = add(input.element, "div", { className: "ends" });
  const field = (end) => add(box, "input", { ariaLabel: `${axis.name}: ${end}`, readOnly: !!axis.choices });
  const fields = ["from", "to"].map(field);
  fields[0].after("to");
  const clear = add(box, "button", { textContent: "×", ariaLabel: `Clear ${axis.name}` });
  clear.addEventListener("click", () => {
    canvas.focus();
    set(null);
  });
  fields.forEach((typed, side) => typed.addEventListener("change", () => {
    const value = typed.value.trim() ? Number(typed.value.replaceAll("−", "-")) : NaN;
    const place = axis.log ? Math.log10(value) : value;
    typed.value = "";
    set(input.brush && Number.isFinite(place) ? [place, input.brush[1 - side]] : input.brush);
  }));
  return () => {
    [box.hidden, readout.hidden] = [!input.brush, !!input.brush];
    input.brush?.forEach((end, side) => {
      const gap = Math.min(input.brush[1] - input.brush[0], (axis.limits[1] - axis.limits[0]) / 8);
      const editing = document.activeElement === fields[side] && fields[side].value;
      if (!editing) fields[side].value = describe(axis, axis.choices ? end + 0.5 - side : end, gap);
    });
  };
}

/** In order, within the axis, and taking in whole choices. */
function tidied({ limits: [low, high], choices }, brush) {
  if (!brush) return null;
  const [from, to] = brush.map((end) => Math.min(high, Math.max(low, end))).sort((a, b) => a - b);
  if (to <= from) return null;
  return choices ? [Math.floor(from + 0.5) - 0.5, Math.ceil(to - 0.5) + 0.5] : [from, to];
}

function link(data) {
  const element = (id) => document.getElementById(id);
  const inputs = data.inputs.map((axis) => addTile(element("inputs"), axis));
  const outputs = data.outputs.map((axis) => addTile(element("outputs"), axis));
  const curves = outputs.filter((output) => output.axis.x);
  for (const curve of curves) curve.median = curve.axis.values.map((y) => quantiles(y, 0.5)[0] ?? 0);

  function draw() {
    readColours();
    for (const input of inputs) input.showEnds();
    const brushed = inputs.filter((input) => input.brush);
    const kept = data.inputs[0].values.map((_, row) =>
      +brushed.every(({ axis, brush }) => axis.values[row] >= brush[0] && axis.values[row] <= brush[1]));
    const count = kept.reduce((sum, one) => sum + one, 0);
    element("selected").textContent = `${count} of ${kept.length} ${data.noun} kept`;
    const list = element("inputs");
    element("more").hidden = list.scrollHeight <= list.clientHeight + 8;
    element("clear").disabled = !brushed.length;
    for (const tile of [...inputs, ...outputs].filter((one) => !one.axis.x)) {
      drawHistogram(tile.canvas, tile.axis, kept, tile.brush);
      tile.readout.textContent = spread(tile, kept);
    }
    const relative = element("relative").checked;
    for (const { canvas, axis, readout, median } of curves) {
      drawCurves(canvas, axis, kept, median.map((value) => value * relative));
      readout.textContent = relative ? `${axis.log ? "over" : "less"} the median` : "";
    }
  }

  let frame = 0;
  const update = () => {
    cancelAnimationFrame(frame);
    frame = requestAnimationFrame(draw);
  };
  for (const input of inputs) {
    const set = (brush) => {
      input.brush = tidied(input.axis, brush);
      update();
    };
    for (const listen of [listenToPointer, listenToKeys]) listen(input, () => input.brush, set);
    input.showEnds = addEnds(input, set);
  }
  element("clear").addEventListener("click", () => {
    for (const input of inputs) input.brush = null;
    update();
  });
  element("relative").parentNode.hidden = !curves.length;
  element("relative").addEventListener("change", update);
  addEventListener("resize", update);
  for (const query of ["print", "(prefers-color-scheme: dark)"]) {
    matchMedia(query).addEventListener("change", draw);
  }
  for (const moment of ["beforeprint", "afterprint"]) addEventListener(moment, draw);
  draw();
}

const linked = JSON.parse(document.getElementById("linked-data").textContent);
if (linked) link(linked);
