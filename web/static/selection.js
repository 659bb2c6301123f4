// Keeps the ticks of a list while one pages and searches, and sends those that are out of sight with the others.

const byId = (id) => document.getElementById(id);
const boxes = () => [...document.querySelectorAll("[name=id][type=checkbox]")];
// A box's value is its video's id, and after an @ the version that its row shows.
const idOf = (row) => row.split("@")[0];
const bar = byId("bulk");
if (bar) keepSelection();

function keepSelection() {
  const key = `ticked ${document.body.dataset.account} ${bar.dataset.list}`;
  const earlier = JSON.parse(sessionStorage.getItem(key)) ?? { rows: [] };
  let ticked = new Map(earlier.rows.map((row) => [idOf(row), row]));
  // "All that match" takes the place of the ticks. It holds only for the same search with as many matches, which its stamp names.
  let everything = earlier.everything;

  // After an action, the server names those that stay ticked.
  if ("ticked" in bar.dataset || byId("notice")?.dataset.saved === "bulk") {
    ticked = new Map(bar.dataset.ticked?.split(" ").map((id) => [id, ticked.get(id) ?? id]));
    everything = null;
  }

  function show() {
    if (everything?.stamp !== byId("everything").dataset.stamp) everything = null;
    if (byId("all")) Object.assign(byId("all"), { checked: Boolean(everything), value: everything?.value ?? byId("all").value });
    for (const box of boxes()) {
      if (ticked.has(idOf(box.value))) ticked.set(idOf(box.value), box.value);
      Object.assign(box, { checked: Boolean(everything) || ticked.has(idOf(box.value)), disabled: Boolean(everything) });
    }
    sessionStorage.setItem(key, JSON.stringify({ rows: [...ticked.values()], everything }));

    const here = boxes().filter((box) => box.checked).length, count = everything ? parseInt(everything.value, 10) : ticked.size;
    if (byId("select-all")) Object.assign(byId("select-all"), { checked: here > 0 && here === boxes().length, indeterminate: here > 0 && here < boxes().length });
    byId("selected").textContent = count;
    byId("elsewhere").textContent = count > here ? byId("elsewhere").dataset.text.replace("COUNT", count - here) : "";
    bar.classList.toggle("shown", count > 0);
  }
  show();
  addEventListener("redrawn", show);

  const tick = (row, on) => (on ? ticked.set(idOf(row), row) : ticked.delete(idOf(row)));
  addEventListener("change", ({ target }) => {
    if (target.id === "all") {
      ticked.clear();
      everything = target.checked ? { stamp: byId("everything").dataset.stamp, value: target.value } : null;
    } else if (target.id === "select-all") {
      everything = null;
      boxes().forEach((box) => tick(box.value, target.checked));
    } else if (target.name === "id") {
      tick(target.value, target.checked);
    }
    show();
  });

  bar.addEventListener("formdata", ({ formData }) => {
    formData.delete("id");
    ticked.forEach((row) => formData.append("id", row));
  });

  let cameFrom;
  addEventListener("click", ({ target }) => {
    if (target.matches(".to-bulk")) {
      cameFrom = target.previousElementSibling.id;
      bar.focus();
    } else if (target.id === "select-none") {
      everything = null;
      ticked.clear();
      show();
      byId(cameFrom ?? "q")?.focus();
    }
  });
  bar.addEventListener("keydown", (event) => event.key === "Escape" && !event.defaultPrevented && byId(cameFrom)?.focus());
}
