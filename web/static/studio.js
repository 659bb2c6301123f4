// The server draws every page. This keeps parts of one fresh, and adds what HTML lacks.

const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const byId = (id) => document.getElementById(id);
const announce = (text) => { byId("announcer").textContent = text; };

const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
document.cookie = `gaojian_zone=${zone}; path=/; max-age=31536000; samesite=lax`;

// A cover that fails to load gives way to the letter behind it.
addEventListener("error", ({ target }) => target.matches?.(".cover img") && target.remove(), true);
all(".cover img").filter((img) => img.complete && !img.naturalWidth).forEach((img) => img.remove());

(document.querySelector("[aria-invalid]") ?? byId("notice"))?.focus();

// Regions

const stampOf = (region) => region.dataset.stamp ?? region.outerHTML;
const stamps = new Map(all("[data-region]").map((region) => [region.id, stampOf(region)]));
let loading, timer;

// load redraws the regions that differ at an address, and reports whether it could.
async function load(address) {
  loading?.abort();
  clearTimeout(timer);
  const { signal } = (loading = new AbortController());
  let loaded = false;
  try {
    const reply = await fetch(address, { signal });
    if (reply.ok && !reply.redirected) {
      const page = new DOMParser().parseFromString(await reply.text(), "text/html");
      all("[data-region]", page).forEach(redraw);
      loaded = true;
    }
  } catch {
    if (signal.aborted) return false;
  }
  byId("stale").hidden = loaded;
  keepFresh();
  return loaded;
}

function redraw(fresh) {
  const old = byId(fresh.id);
  if (!old || stamps.get(fresh.id) === stampOf(fresh)) return;
  stamps.set(fresh.id, stampOf(fresh));
  const focused = old.contains(document.activeElement) && document.activeElement.id;
  const checked = all("[name=id]:checked", old).map((box) => box.id);
  old.replaceWith(fresh);
  checked.map(byId).filter(Boolean).forEach((box) => { box.checked = true; });
  if (focused) byId(focused)?.focus({ preventScroll: true });
  countSelected();
}

// inUse reports whether redrawing would take something from under the reader.
function inUse() {
  const focused = document.activeElement;
  return document.querySelector("[data-region] details[open]") || !getSelection().isCollapsed ||
    (!focused.id && focused.closest("[data-region]") && focused.matches(":focus-visible"));
}

function keepFresh() {
  const seconds = document.querySelector("[data-refresh]")?.dataset.refresh;
  if (seconds) timer = setTimeout(() => (document.hidden || inUse() ? keepFresh() : load(location.href)), seconds * 1000);
}
keepFresh();

// Search as you type

for (const form of all("[data-instant]")) {
  let pause;
  const search = async () => {
    if (!form.checkValidity()) return;
    const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
    history.replaceState(null, "", `${form.getAttribute("action")}?${query}`);
    if (await load(location.href)) announce(byId("results").dataset.summary);
  };
  // Half-typed pinyin is not a search yet.
  const soon = (event) => {
    clearTimeout(pause);
    if (!event.isComposing) pause = setTimeout(search, 150);
  };
  form.addEventListener("input", soon);
  form.addEventListener("compositionend", soon);
}

// Selecting rows

function countSelected() {
  const boxes = all("[name=id][type=checkbox]"), count = boxes.filter((box) => box.checked).length;
  if (!byId("select-all")) return;
  byId("selected").textContent = count;
  Object.assign(byId("select-all"), { checked: count === boxes.length, indeterminate: count > 0 && count < boxes.length });
}

addEventListener("change", ({ target }) => {
  if (target.id === "select-all") all("[name=id][type=checkbox]").forEach((box) => { box.checked = target.checked; });
  countSelected();
});

// Forms

let unsaved = Boolean(document.querySelector("#notice.bad ~ [data-guard]"));
addEventListener("input", ({ target }) => { unsaved ||= Boolean(target.closest("[data-guard]")); });
addEventListener("beforeunload", (event) => unsaved && event.preventDefault());

// The request id makes a second click harmless. This only spares the request.
addEventListener("submit", (event) => {
  const form = event.target;
  if (form.method !== "post") return;
  if (form.ariaBusy || (form.dataset.confirm && !confirm(form.dataset.confirm))) return event.preventDefault();
  form.ariaBusy = "true";
  setTimeout(() => { form.ariaBusy = null; }, 5000);
  unsaved &&= !form.matches("[data-guard]");
});

addEventListener("pageshow", () => {
  all("form").forEach((form) => { form.ariaBusy = null; });
  countSelected();
});

function changeParts(button) {
  const list = byId("parts"), row = button.closest("li"), add = document.querySelector("[data-part=add]");
  unsaved = true;
  switch (button.dataset.part) {
    case "add":
      list.append(byId("new-part").content.cloneNode(true));
      return list.lastElementChild.querySelector("label input").focus();
    case "remove":
      row.remove();
      return add.focus();
    // Moving the neighbour leaves the focus on the button.
    case "up":
      if (row.previousElementSibling) row.after(row.previousElementSibling);
      break;
    case "down":
      if (row.nextElementSibling) row.before(row.nextElementSibling);
  }
  announce(`${list.dataset.moved} ${[...list.children].indexOf(row) + 1}`);
}

addEventListener("click", ({ target }) => {
  all(".menu[open]").filter((menu) => !menu.contains(target)).forEach((menu) => { menu.open = false; });
  const button = target.closest("[data-part]");
  if (button) changeParts(button);
});

// Keys

addEventListener("keydown", (event) => {
  const { target, key } = event, typing = target.matches("textarea, select, input:not([type=checkbox])");
  // A key that is held down must not approve the whole queue.
  if (event.repeat || event.isComposing) return;
  if (key === "Escape") {
    const menu = target.closest(".menu[open]");
    if (menu) {
      menu.open = false;
      menu.querySelector("summary").focus();
    } else if (target.dataset.send) target.blur();
  } else if (key === "Enter" && target.matches("[data-no-enter]")) {
    event.preventDefault();
  } else if (key === "Enter" && (event.ctrlKey || event.metaKey)) {
    byId(target.dataset.send)?.click();
  } else if (!typing && !event.ctrlKey && !event.metaKey && !event.altKey) {
    const control = all("[data-key]").find((candidate) => candidate.dataset.key === key.toLowerCase());
    if (!control) return;
    event.preventDefault();
    if (control.matches("a, button")) control.click();
    else control.focus();
  }
});
