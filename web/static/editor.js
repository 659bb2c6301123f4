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

// Typing a time chooses a schedule, and another choice sets the time aside. Clearing the time chooses nothing.
let setAside = "";
form.addEventListener("input", ({ target }) => {
  if (target === time && time.value) {
    form.elements.publishing.value = "scheduled";
  } else if (target.name === "publishing" && target.value === "scheduled") {
    time.value ||= setAside;
  } else if (target.name === "publishing") {
    setAside = time.value || setAside;
    time.value = "";
  }
});

// A form that drafts.js has refilled keeps the zone that it was typed in.
byId("zone").textContent = byId("zone").dataset.text.replace("ZONE", form.elements.zone.value);
