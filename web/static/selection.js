// Keeps the ticks of a list while one pages and searches, and sends those that are out of sight with the others.

const byId = (id) => document.getElementById(id);
const boxes = () => [...document.querySelectorAll("[name=id][type=checkbox]")];
const bar = byId("bulk");
if (bar) keepSelection();

function keepSelection() {
  const key = `ticked ${document.body.dataset.account} ${bar.dataset.list}`;
  // After an action, the server names those that stay ticked.
  const acted = "ticked" in bar.dataset || byId("notice")?.dataset.saved === "bulk";
  const ticked = new Set((acted ? bar.dataset.ticked : sessionStorage.getItem(key))?.split(" ").filter(Boolean));
  const everything = () => byId("all")?.checked;
  const elsewhere = () => {
    const here = new Set(boxes().map((box) => box.value));
    return [...ticked].filter((id) => !here.has(id));
  };

  function show() {
    sessionStorage.setItem(key, [...ticked].join(" "));
    boxes().forEach((box) => { box.checked = everything() || ticked.has(box.value); });
    const here = boxes().filter((box) => box.checked).length, count = everything() ? Number(byId("all").value) : ticked.size;
    if (byId("select-all")) Object.assign(byId("select-all"), { checked: here > 0 && here === boxes().length, indeterminate: here > 0 && here < boxes().length });
    byId("selected").textContent = count;
    byId("elsewhere").textContent = count > here ? byId("elsewhere").dataset.text.replace("COUNT", count - here) : "";
    bar.classList.toggle("shown", count > 0);
  }
  show();
  addEventListener("redrawn", show);

  function leaveEverything() {
    if (byId("all")) byId("all").checked = false;
  }

  addEventListener("change", ({ target }) => {
    if (target.id === "select-all") boxes().forEach((box) => { box.checked = target.checked; });
    if (target.id === "select-all" || target.name === "id") {
      leaveEverything();
      boxes().forEach((box) => (box.checked ? ticked.add(box.value) : ticked.delete(box.value)));
    }
    show();
  });

  // Another search has other matches, even if it has as many.
  document.querySelector("[data-instant]").addEventListener("input", () => {
    leaveEverything();
    show();
  });

  bar.addEventListener("formdata", ({ formData }) => elsewhere().forEach((id) => formData.append("id", id)));

  let cameFrom;
  addEventListener("click", ({ target }) => {
    if (target.matches(".to-bulk")) {
      cameFrom = target.previousElementSibling.id;
      bar.focus();
    } else if (target.id === "select-none") {
      leaveEverything();
      ticked.clear();
      show();
      byId(cameFrom ?? "q")?.focus();
    }
  });
  bar.addEventListener("keydown", (event) => event.key === "Escape" && !event.defaultPrevented && byId(cameFrom)?.focus());
}
