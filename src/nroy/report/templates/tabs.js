"use strict";

// A figure's views take each other's place. The arrow keys, Home and End move between them.
for (const list of document.querySelectorAll("[role=tablist]")) {
  const tabs = [...list.children];
  const choose = (chosen) => {
    for (const tab of tabs) {
      tab.setAttribute("aria-selected", tab === chosen);
      tab.tabIndex = tab === chosen ? 0 : -1;
      document.getElementById(tab.getAttribute("aria-controls")).hidden = tab !== chosen;
    }
    chosen.focus();
  };
  tabs.forEach((tab, index) => {
    tab.addEventListener("click", () => choose(tab));
    tab.addEventListener("keydown", (event) => {
      const next = { ArrowLeft: index - 1, ArrowRight: index + 1, Home: 0, End: -1 }[event.key];
      if (next === undefined || event.altKey || event.metaKey) return;
      event.preventDefault();
      choose(tabs.at(next % tabs.length));
    });
  });
}

// Phones hide scroll bars, so say when there is more to see, and let the keyboard reach it.
const overflow = new ResizeObserver((entries) => {
  for (const { target } of entries) {
    const scrolls = target.scrollWidth > target.clientWidth + 8;
    requestAnimationFrame(() => target.classList.toggle("scrolls", scrolls));
    target.tabIndex = scrolls ? 0 : -1;
  }
});
document.querySelectorAll(".scroll").forEach((box) => overflow.observe(box));

// Paper is light, and has every table unfolded.
let folded = [];
addEventListener("beforeprint", () => {
  document.documentElement.classList.add("printing");
  folded = [...document.querySelectorAll("details:not([open])")];
  for (const table of folded) table.open = true;
});
addEventListener("afterprint", () => {
  document.documentElement.classList.remove("printing");
  for (const table of folded) table.open = false;
});
