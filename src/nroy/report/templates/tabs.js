"use strict";

// A figure's views take each other's place.
for (const exhibit of document.querySelectorAll(".exhibit")) {
  const tabs = [...exhibit.querySelectorAll("[role=tab]")];
  const figures = exhibit.querySelectorAll("figure");
  for (const chosen of tabs) {
    chosen.addEventListener("click", () => {
      tabs.forEach((tab, index) => {
        tab.setAttribute("aria-selected", tab === chosen);
        figures[index].hidden = tab !== chosen;
      });
    });
  }
}

// Phones hide scroll bars, so say when there is more to see.
const overflow = new ResizeObserver((entries) => {
  for (const { target } of entries) {
    const scrolls = target.scrollWidth > target.clientWidth + 8;
    requestAnimationFrame(() => target.classList.toggle("scrolls", scrolls));
  }
});
document.querySelectorAll(".scroll").forEach((box) => overflow.observe(box));
