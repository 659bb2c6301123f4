// Takes the verdict's buttons away once the revision on the page no longer waits.

const form = document.getElementById("verdict");

// A reason is kept under its revision, so that an abandoned one does not come back for a later revision.
// One that is in the box when the creator edits must be kept under the new revision too, or a reload would lose it.
function keepReasonFor(revision) {
  const { draft, reason } = form.elements;
  draft.value = draft.value.replace(/\d+$/, revision);
  if (reason.value) form.dispatchEvent(new Event("input", { bubbles: true }));
}

if (form) {
  const shown = form.elements.revision.value;
  keepReasonFor(shown); // A refused verdict comes back on the new revision's page.
  addEventListener("redrawn", () => {
    const { waiting } = document.getElementById("claim").dataset;
    for (const button of form.querySelectorAll("button")) button.disabled = waiting !== shown;
    document.getElementById("superseded").hidden = !waiting || waiting === shown;
    if (waiting && waiting !== shown) keepReasonFor(waiting);
  });
}
