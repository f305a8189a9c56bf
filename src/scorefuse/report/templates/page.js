"use strict";

const tracks = JSON.parse(document.getElementById("tracks").textContent);
const dial = document.getElementById("dial");
const fields = dial.elements;

function show() {
  const track = tracks[fields.track.selectedIndex];
  const stop = track.stops[fields.stop.valueAsNumber];
  for (const name of ["rule", "tpr", "fpr", "cost"]) fields[name].value = stop[name];
  fields.note.value = track.note;
  fields.stop.setAttribute("aria-valuetext", `${stop.tpr} of positives and ${stop.fpr} of negatives accepted`);
  for (const marker of document.querySelectorAll(".marker")) {
    const [left, top] = stop[marker.dataset.picture];
    Object.assign(marker.style, { left: `${left}%`, top: `${top}%` });
    marker.hidden = false;
  }
}

function restart() {
  const track = tracks[fields.track.selectedIndex];
  fields.stop.max = track.stops.length - 1;
  fields.stop.value = track.start;
  show();
}

if (tracks.length) {
  fields.track.append(...tracks.map((track) => new Option(track.name)));
  fields.track.addEventListener("change", restart);
  fields.restart.addEventListener("click", restart);
  fields.stop.addEventListener("input", show);
  dial.addEventListener("submit", (event) => event.preventDefault());
  dial.hidden = false;
  restart();
}

// Paper cannot be unfolded.
addEventListener("beforeprint", () => {
  for (const details of document.querySelectorAll("details")) details.open = true;
});
