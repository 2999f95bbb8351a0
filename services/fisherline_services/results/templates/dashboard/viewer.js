// Zoom for a case's pictures. The stage is a scrolling box, so arrows and touch move it natively.
"use strict";
const [STEP, MOST] = [1.5, 24];
const dialog = document.getElementById("zoom");
const stage = dialog.querySelector(".stage");
const status = dialog.querySelector("[role=status]");
const marksButton = dialog.querySelector("[data-key=m]");
const marksBox = document.querySelector(".show-marks");
const captionOf = (picture) => picture.closest("figure").querySelector("figcaption").textContent;
const LOADED = ".viewer :is(.film, .fields img):not([hidden])";
const pictures = () => [...document.querySelectorAll(LOADED)];
let current, shown, shape, zoom, trouble;

function show(picture) {
  [current, trouble] = [picture, ""];
  const box = picture.getBoundingClientRect();
  shape = box.width / box.height;
  shown = picture.cloneNode(true);
  for (const name of ["tabindex", "role", "aria-label"]) shown.removeAttribute(name);
  stage.replaceChildren(shown);
  zoomTo(1);
  if (shown.matches(".film")) sharpen(shown.querySelector("img"));
}

function step(by) {
  const all = pictures();
  show(all.at((all.indexOf(current) + by) % all.length));
}

function describe() {
  status.textContent = `${captionOf(current)} · ${zoom.toFixed(1)}×${trouble}`;
}

// The preview stays until the original comes.
async function sharpen(preview) {
  const isWanted = () => dialog.open && preview.isConnected;
  const tell = (words) => {
    if (!isWanted()) return;
    trouble = words && ` · Full resolution: ${words}`;
    describe();
  };
  const original = await loadPicture(`${preview.src}?full=true`, tell, "Not available", isWanted);
  if (!original) return;
  tell("");
  original.alt = preview.alt;
  preview.replaceWith(original);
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
  describe();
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
  n: () => step(1),
  p: () => step(-1),
  m: () => marksBox?.click(),
};

function offerZoom() {
  for (const picture of pictures()) {
    const open = (event) => {
      event.preventDefault();
      dialog.showModal();
      show(picture);
    };
    Object.assign(picture, {
      tabIndex: 0,
      role: "button",
      ariaLabel: `Zoom into ${captionOf(picture)}`,
      onclick: open,
      onkeydown: (event) => void (["Enter", " "].includes(event.key) && open(event)),
    });
  }
}

offerZoom();
document.addEventListener("pictureloaded", offerZoom);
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
