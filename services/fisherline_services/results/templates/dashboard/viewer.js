// Zoom for a case's pictures. The stage is a scrolling box, so arrows and touch move it natively.
"use strict";
const [STEP, MOST] = [1.5, 24];
const dialog = document.getElementById("zoom");
const stage = dialog.querySelector(".stage");
const status = dialog.querySelector("[role=status]");
const marksButton = dialog.querySelector("[data-key=m]");
const marksBox = document.querySelector(".show-marks");
const pictures = [...document.querySelectorAll(".film, .fields img")];
let index, shown, shape, zoom, caption;

function show(wanted) {
  index = (wanted + pictures.length) % pictures.length;
  const picture = pictures[index];
  caption = picture.closest("figure").querySelector("figcaption").textContent;
  shape = picture.clientWidth / picture.clientHeight;
  shown = picture.cloneNode(true);
  for (const name of ["tabindex", "role", "aria-label"]) shown.removeAttribute(name);
  stage.replaceChildren(shown);
  zoomTo(1);
  if (shown.matches(".film")) sharpen(shown.querySelector("img"));
}

// The preview stays if the original is no longer kept.
function sharpen(preview) {
  const original = new Image();
  original.alt = preview.alt;
  original.onload = () => preview.replaceWith(original);
  original.src = `${preview.src}?full=true`;
}

// The point of the picture at (x, y) of the window stays there.
function zoomTo(wanted, x = innerWidth / 2, y = innerHeight / 2) {
  zoom = Math.min(Math.max(wanted, 1), MOST);
  const before = shown.getBoundingClientRect();
  const fitted = Math.min(stage.offsetWidth, stage.offsetHeight * shape);
  shown.style.width = `${Math.floor(fitted * zoom) - 1}px`;
  shown.style.setProperty("--zoom", zoom);
  const after = shown.getBoundingClientRect();
  const grown = after.width / before.width;
  stage.scrollBy(after.x + (x - before.x) * grown - x, after.y + (y - before.y) * grown - y);
  status.textContent = `${caption} · ${zoom.toFixed(1)}×`;
}

function reflectMarks() {
  marksButton.hidden = !marksBox;
  marksButton.ariaPressed = marksBox?.checked;
  stage.classList.toggle("bare", !marksBox?.checked);
}

const commands = {
  "+": () => zoomTo(zoom * STEP),
  "=": () => zoomTo(zoom * STEP),
  "-": () => zoomTo(zoom / STEP),
  0: () => zoomTo(1),
  n: () => show(index + 1),
  p: () => show(index - 1),
  m: () => marksBox?.click(),
};

pictures.forEach((picture, number) => {
  const open = (event) => {
    event.preventDefault();
    dialog.showModal();
    show(number);
  };
  const name = picture.closest("figure").querySelector("figcaption").textContent;
  Object.assign(picture, { tabIndex: 0, role: "button", ariaLabel: `Zoom into ${name}` });
  picture.addEventListener("click", open);
  picture.addEventListener("keydown", (event) => ["Enter", " "].includes(event.key) && open(event));
});
for (const button of dialog.querySelectorAll("[data-key]")) {
  button.addEventListener("click", commands[button.dataset.key]);
}
dialog.addEventListener("keydown", (event) => {
  if (!event.ctrlKey && !event.metaKey && !event.altKey) commands[event.key.toLowerCase()]?.();
});
stage.addEventListener("wheel", (event) => {
  event.preventDefault();
  zoomTo(zoom * STEP ** (-event.deltaY / 200), event.clientX, event.clientY);
});
stage.addEventListener("pointermove", (event) => {
  const isDragging = event.buttons && event.pointerType === "mouse";
  if (isDragging) stage.scrollBy(-event.movementX, -event.movementY);
});
stage.addEventListener("dragstart", (event) => event.preventDefault());
marksBox?.addEventListener("change", reflectMarks);
reflectMarks();

// A preview that retention has deleted must not leave marks on black, as if on an image.
for (const image of document.querySelectorAll(".viewer img, .gallery img")) {
  const explain = () => (image.closest(".film") ?? image).replaceWith("No longer kept");
  if (image.complete && !image.naturalWidth) explain();
  image.addEventListener("error", explain);
}
