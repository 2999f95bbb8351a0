// A picture that does not load says why, and is asked for again unless it is gone for good.
"use strict";
// Few, or a page that nobody looks at would keep its sign-in alive.
const WAITS_SECONDS = [1, 2, 4, 8, 15, 30, 30, 30];
const TRYING = "Could not be loaded. Trying again…";
const pause = (seconds) => new Promise((resolve) => setTimeout(resolve, 1000 * seconds));

// Resolves to a loaded image. Or to nothing, once `tell` has the reason or it is no longer wanted.
async function loadPicture(address, tell, gone, isWanted = () => true) {
  for (const seconds of WAITS_SECONDS) {
    if (!isWanted()) return;
    const image = new Image();
    const loaded = await new Promise((resolve) => {
      Object.assign(image, { onload: () => resolve(true), onerror: () => resolve(false) });
      image.src = address;
    });
    if (loaded) return image;
    // An image does not tell why it failed.
    const { status } = await fetch(address).catch(() => ({}));
    const final = { 401: "You are signed out. Reload the page.", 404: gone }[status];
    tell(final ?? TRYING);
    if (final) return;
    await pause(seconds);
  }
  tell("Could not be loaded. Reload the page to try again.");
}

// Meanwhile the whole film is hidden, as marks on black would look like marks on an image.
async function replaceBroken(broken) {
  const picture = broken.closest(".film") ?? broken;
  const notice = Object.assign(document.createElement("p"), { className: "unloaded" });
  const tell = (words) => (notice.textContent = words);
  tell(TRYING);
  picture.hidden = true;
  picture.after(notice);
  await pause(WAITS_SECONDS[0]);
  const image = await loadPicture(broken.src, tell, "No longer kept");
  if (!image) return;
  image.alt = broken.alt;
  broken.replaceWith(image);
  if (picture !== broken) picture.hidden = false;
  notice.remove();
  document.dispatchEvent(new Event("pictureloaded"));
}

for (const image of document.querySelectorAll(".viewer img, .gallery img")) {
  if (image.complete && !image.naturalWidth) replaceBroken(image);
  else image.addEventListener("error", () => replaceBroken(image), { once: true });
}
