// The linked view: a sample is kept if it lies within the brush of every input that has one.

function quantiles(values, ...shares) {
  const sorted = values.filter((value) => value !== null).sort((a, b) => a - b);
  return sorted.length ? shares.map((share) => sorted[Math.round(share * (sorted.length - 1))]) : [];
}

function addTile(parent, axis) {
  const [tile, name, readout, canvas] =
    ["div", "b", "span", "canvas"].map((tag) => document.createElement(tag));
  tile.className = axis.x ? "tile curve" : "tile";
  name.textContent = name.title = axis.name;
  canvas.setAttribute("aria-label", axis.name);
  tile.append(name, readout, canvas);
  parent.append(tile);
  return { axis, readout, canvas, brush: null };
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

function listen(input, update) {
  const { canvas, axis: { limits: [low, high] } } = input;
  const within = (place) => Math.min(high, Math.max(low, place));
  const placeOf = (event) => {
    const box = canvas.getBoundingClientRect();
    return within(low + ((event.clientX - box.left) / box.width) * (high - low));
  };
  const set = (brush) => {
    input.brush = brush;
    update();
  };
  let start = null;
  const drag = (event) => {
    if (start === null) return;
    const ends = [start, placeOf(event)].sort((a, b) => a - b);
    set(ends[1] - ends[0] > (high - low) / 100 ? ends : null);
  };
  canvas.tabIndex = 0;
  canvas.addEventListener("pointerdown", (event) => {
    start = placeOf(event);
    canvas.setPointerCapture(event.pointerId);
  });
  canvas.addEventListener("pointermove", drag);
  canvas.addEventListener("pointerup", drag);
  canvas.addEventListener("lostpointercapture", () => (start = null));
  canvas.addEventListener("keydown", (event) => {
    const moves = { ArrowLeft: [-1, -1], ArrowRight: [1, 1], ArrowUp: [-1, 1], ArrowDown: [1, -1] };
    if (event.key === "Escape") set(null);
    if (!moves[event.key]) return;
    event.preventDefault();
    const step = (high - low) / 20;
    const ends = (input.brush ?? [low + 7 * step, high - 7 * step])
      .map((end, side) => within(end + moves[event.key][side] * step));
    if (ends[1] - ends[0] > step / 2) set(ends);
  });
}

function link(data) {
  const element = (id) => document.getElementById(id);
  const inputs = data.inputs.map((axis) => addTile(element("inputs"), axis));
  const outputs = data.outputs.map((axis) => addTile(element("outputs"), axis));
  const curves = outputs.filter((output) => output.axis.x);
  for (const curve of curves) curve.median = curve.axis.values.map((y) => quantiles(y, 0.5)[0] ?? 0);

  function draw() {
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
      readout.textContent = !relative ? "against x" : `${axis.log ? "over" : "less"} the median`;
    }
  }

  let frame = 0;
  const update = () => {
    cancelAnimationFrame(frame);
    frame = requestAnimationFrame(draw);
  };
  for (const input of inputs) listen(input, update);
  element("clear").addEventListener("click", () => {
    for (const input of inputs) input.brush = null;
    update();
  });
  element("relative").parentNode.hidden = !curves.length;
  element("relative").addEventListener("change", update);
  addEventListener("resize", update);
  draw();
}

const linked = JSON.parse(document.getElementById("linked-data").textContent);
if (linked) link(linked);
