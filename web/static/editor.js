// The form of a video: its list of parts, and its schedule.

const byId = (id) => document.getElementById(id);
const list = byId("parts"), time = byId("publish_at"), { form } = time;

function changeParts(button) {
  const row = button.closest("li");
  switch (button.dataset.part) {
    case "add":
      list.append(byId("new-part").content.cloneNode(true));
      return list.lastElementChild.querySelector("label input").focus();
    case "remove":
      row.remove();
      return form.querySelector("[data-part=add]").focus();
    // Moving the neighbour leaves the focus on the button.
    case "up":
      if (row.previousElementSibling) row.after(row.previousElementSibling);
      break;
    case "down":
      if (row.nextElementSibling) row.before(row.nextElementSibling);
  }
  byId("announcer").textContent = `${list.dataset.moved} ${[...list.children].indexOf(row) + 1}`;
}

form.addEventListener("click", ({ target }) => {
  const button = target.closest("[data-part]");
  if (!button) return;
  changeParts(button);
  form.dispatchEvent(new Event("input", { bubbles: true }));
});

// A length that a worker has measured cannot be typed over. It goes with its file.
const measured = new Map(Object.entries(JSON.parse(list.dataset.measured)));
function showMeasured() {
  for (const row of list.children) {
    const box = row.querySelector("[name=part_duration_seconds]"), length = measured.get(row.querySelector("[name=part_filename]").value);
    if (length || (box.readOnly && [...measured.values()].includes(box.value))) box.value = length ?? "";
    box.readOnly = Boolean(length);
  }
}
for (const box of list.querySelectorAll("[readonly]")) box.readOnly = false; // drafts.js may have put another part in the row.
showMeasured();
form.addEventListener("input", showMeasured);

// Typing a time chooses a schedule, and another choice sets the time aside. Clearing the time chooses nothing.
let setAside = "";
form.addEventListener("input", ({ target }) => {
  if (target === time || target.name === "publishing") touched.value = "true";
  if (target === time && time.value) {
    form.elements.publishing.value = "scheduled";
  } else if (target.name === "publishing" && target.value === "scheduled") {
    time.value ||= setAside;
  } else if (target.name === "publishing") {
    setAside = time.value || setAside;
    time.value = "";
  }
});

// drafts.js may have refilled the form from an older version. Unless its choice was touched, it shows the one that is saved now.
const { publishing_touched: touched, version, zone } = form.elements;
if (touched.value !== "true" && version.value !== version.dataset.served) {
  touched.value = "false";
  zone.value = zone.dataset.served;
  for (const radio of form.elements.publishing) radio.checked = radio.defaultChecked;
  time.value = time.defaultValue;
}
byId("zone").textContent = byId("zone").dataset.text.replace("ZONE", zone.value);
