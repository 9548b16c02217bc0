// A figure as one file: its title, its panels, its key and its caption.

const SVG = "http://www.w3.org/2000/svg";
const FONT = "'DejaVu Sans', Verdana, Helvetica, Arial, sans-serif";
const [MARGIN, NARROWEST, WIDEST, LINE] = [16, 480, 1160, 19];
const MOST_PIXELS = 16e6; // of a canvas, on a phone

const ruler = document.createElement("canvas").getContext("2d");
function widthOf(text, font = "12px") {
  ruler.font = `${font} ${FONT}`;
  return ruler.measureText(text).width;
}

function withAttributes(node, attributes) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

/** Items that each have a `width`, in rows that fit. */
function rowsOf(items, room, gap) {
  const rows = [];
  let used = Infinity;
  for (const item of items) {
    if (used + item.width > room) [rows[rows.length], used] = [[], 0];
    rows.at(-1).push({ ...item, x: MARGIN + used });
    used += item.width + gap;
  }
  return rows;
}

/** A panel's own drawing, with ids that no other panel has. */
function drawingOf(image, prefix) {
  const bytes = Uint8Array.from(atob(image.src.split(",")[1]), (letter) => letter.charCodeAt(0));
  const root = new DOMParser().parseFromString(new TextDecoder().decode(bytes), "image/svg+xml").documentElement;
  for (const node of root.querySelectorAll("*")) {
    for (const attribute of node.attributes) {
      if (attribute.name === "id") attribute.value = prefix + attribute.value;
      if (["href", "clip-path"].includes(attribute.localName)) {
        attribute.value = attribute.value.replace("#", `#${prefix}`);
      }
    }
  }
  return root;
}

function composed(figure, title) {
  const sheet = document.createElementNS(SVG, "svg");
  const put = (tag, attributes) =>
    sheet.appendChild(withAttributes(document.createElementNS(SVG, tag), attributes));
  const write = (text, x, y, style = {}) => {
    put("text", { x, y, "font-family": FONT, "font-size": 12, fill: "#1d2733", ...style }).textContent = text;
  };
  const panels = [...figure.querySelectorAll("img")].map((image, index) => {
    const [width, height] = ["width", "height"].map((side) => Number(image.getAttribute(side)));
    return { drawing: drawingOf(image, `panel${index}-`), width, height };
  });
  const rows = rowsOf(panels, WIDEST, 0);
  const room = Math.max(NARROWEST, ...rows.flat().map(({ x, width }) => x - MARGIN + width));
  let top = MARGIN;
  const paragraph = (text, font, style) => {
    const words = text.split(/\s+/).filter(Boolean).map((word) => ({ word, width: widthOf(word, font) }));
    for (const row of rowsOf(words, room, widthOf(" ", font))) {
      write(row.map(({ word }) => word).join(" "), MARGIN, (top += LINE) - 5, style);
    }
  };

  put("rect", { width: "100%", height: "100%", fill: "white" });
  paragraph(title, "bold 15px", { "font-size": 15, "font-weight": "bold" });
  paragraph(figure.querySelector(".warning")?.textContent ?? "", "12px", { fill: "#b8400a" });
  top += 6;
  for (const row of rows) {
    for (const { drawing, x, width, height } of row) {
      sheet.append(withAttributes(drawing, { x, y: top, width, height }));
    }
    top += Math.max(...row.map(({ height }) => height));
  }
  const keys = [...figure.querySelectorAll(".key li")]
    .map((entry) => ({ entry, width: 27 + widthOf(entry.textContent) }));
  for (const row of rowsOf(keys, room, 16)) {
    top += LINE;
    for (const { entry, x } of row) {
      sheet.append(withAttributes(entry.querySelector("svg").cloneNode(true), { x, y: top - 16 }));
      write(entry.textContent, x + 27, top - 5);
    }
  }
  top += 6;
  paragraph(figure.querySelector("figcaption p").textContent, "12px", { fill: "#5d6977" });
  const [width, height] = [room + 2 * MARGIN, top + MARGIN];
  withAttributes(sheet, { width, height, viewBox: `0 0 ${width} ${height}` });
  return new XMLSerializer().serializeToString(sheet);
}

async function asPng(markup) {
  const image = new Image();
  image.src = `data:image/svg+xml,${encodeURIComponent(markup)}`;
  await image.decode();
  const zoom = Math.min(2.5, Math.sqrt(MOST_PIXELS / (image.width * image.height)));
  const canvas = document.createElement("canvas");
  [canvas.width, canvas.height] = [zoom * image.width, zoom * image.height];
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  return new Promise((resolve) => canvas.toBlob(resolve));
}

for (const button of document.querySelectorAll("[data-save]")) {
  button.addEventListener("click", async () => {
    const [exhibit, kind] = [button.closest(".exhibit"), button.dataset.save];
    const view = button.closest(".view").getAttribute("aria-label");
    const title = [exhibit.querySelector("h3").textContent, view].filter(Boolean).join(": ");
    const markup = composed(button.closest("figure"), title);
    const file = kind === "png" ? await asPng(markup) : new Blob([markup], { type: "image/svg+xml" });
    const name = [exhibit.id.replace("figure-", ""), view].filter(Boolean).join("-");
    const link = document.createElement("a");
    link.href = URL.createObjectURL(file);
    link.download = `${name.toLowerCase().replace(/[^\p{L}\p{N}.]+/gu, "-")}.${kind}`;
    link.click();
    setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
  });
}
