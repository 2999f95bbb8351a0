// What every page needs. They all work without it.
"use strict";

// Filters always describe the list below them, whatever the browser remembers after Back.
for (const form of document.querySelectorAll("form.filters")) {
  const chosen = () => new URLSearchParams(new FormData(form)).toString();
  const exporter = form.querySelector("button.export");
  let shown;
  addEventListener("pageshow", () => {
    form.reset();
    shown = chosen();
    if (!exporter || location.hash !== "#export") return;
    history.replaceState(null, "", location.pathname + location.search);
    if (!exporter.disabled) setTimeout(() => exporter.click());
  });
  // To export other filters, their list is shown first, and that page starts the download.
  form.addEventListener("submit", (event) => {
    if (event.submitter !== exporter || chosen() === shown) return;
    event.preventDefault();
    location.assign(`${form.action}?${chosen()}#export`);
  });
  form.addEventListener("input", () => exporter && (exporter.disabled = false));
}

// A table that is too wide for its card is laid out row by row, each cell under its heading.
for (const table of document.querySelectorAll("main table:has(thead)")) {
  const headings = [...table.tHead.rows[0].cells].map((cell) => cell.textContent.trim());
  for (const cell of table.querySelectorAll("tbody :is(th, td)")) {
    cell.dataset.heading = headings[cell.cellIndex] ?? "";
    cell.classList.toggle("blank", !cell.textContent.trim());
  }
  const box = table.parentElement;
  let width;
  const fit = () => {
    if (width === box.clientWidth) return;
    width = box.clientWidth;
    table.classList.remove("by-row");
    const end = box.getBoundingClientRect().right - parseFloat(getComputedStyle(box).paddingRight);
    table.classList.toggle("by-row", table.getBoundingClientRect().right > end + 1);
  };
  fit();
  new ResizeObserver(() => requestAnimationFrame(fit)).observe(box);
}
