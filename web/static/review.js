// Takes the verdict's buttons away once the revision on the page no longer waits.

addEventListener("redrawn", () => {
  const form = document.getElementById("verdict");
  if (!form) return;
  const waiting = document.getElementById("claim").dataset.waiting, shown = form.elements.revision.value;
  for (const button of form.querySelectorAll("button")) button.disabled = waiting !== shown;
  document.getElementById("superseded").hidden = !waiting || waiting === shown;
});
