// Keeps the parts of a page that are marked data-region fresh, and searches as one types.

const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const byId = (id) => document.getElementById(id);

const stampOf = (region) => region.dataset.stamp ?? region.outerHTML;
const stamps = new Map(all("[data-region]").map((region) => [region.id, stampOf(region)]));
let loading, timer;
let answered = location.search; // the query that the regions show

// load redraws the regions that differ at the page's address, and reports whether it could.
async function load() {
  const searching = answered !== location.search;
  all("[data-answer]").forEach((answer) => { answer.inert = searching; });
  loading?.abort();
  clearTimeout(timer);
  const { signal } = (loading = new AbortController());
  let problem = byId("stale").dataset.offline;
  try {
    const reply = await fetch(location.href, { signal, headers: { "Gaojian-Refresh": "1" } });
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    if (reply.ok && !reply.redirected) {
      if (searching || !inUse()) all("[data-region]", page).forEach(redraw);
      dispatchEvent(new Event("redrawn"));
      problem = "";
    } else {
      problem = page.getElementById("problem")?.textContent ?? problem;
    }
  } catch {
    if (signal.aborted) return false;
  }
  all("[data-answer]").forEach((answer) => { answer.inert = false; });
  byId("stale").hidden = !problem;
  byId("stale").lastElementChild.textContent = problem;
  // The rows of one search must not pass for those of another, nor be exported or changed as such.
  if (!problem) answered = location.search;
  document.body.classList.toggle("unanswered", answered !== location.search);
  keepFresh();
  return !problem;
}

function redraw(fresh) {
  const old = byId(fresh.id);
  if (!old || stamps.get(fresh.id) === stampOf(fresh) || old.querySelector("video")?.played.length) return;
  stamps.set(fresh.id, stampOf(fresh));
  const focused = old.contains(document.activeElement) && document.activeElement.id;
  const opened = all("details:not(.menu)", old).map((details) => details.open);
  all("details:not(.menu)", fresh).forEach((details, i) => { details.open = opened[i] ?? false; });
  old.replaceWith(fresh);
  if (focused) byId(focused)?.focus({ preventScroll: true });
}

// inUse reports whether redrawing would take something from under the reader.
function inUse() {
  const focused = document.activeElement, inRegion = focused.closest("[data-region]");
  return document.querySelector("[data-region] .menu[open]") || !getSelection().isCollapsed ||
    (inRegion && (focused.matches("input:not([type=checkbox])") || (!focused.id && focused.matches(":focus-visible"))));
}

// A reviewer who has walked away must not keep a claim, but one who is watching the video must.
const IDLE_AFTER_MS = 60_000;
let lastActive = Date.now();
for (const type of ["keydown", "pointermove", "scroll", "timeupdate"]) addEventListener(type, () => { lastActive = Date.now(); }, { passive: true, capture: true });

function keepFresh() {
  const region = document.querySelector("[data-refresh]");
  if (!region) return;
  const idle = () => "whileActive" in region.dataset && Date.now() - lastActive > IDLE_AFTER_MS;
  timer = setTimeout(() => (document.hidden || idle() || inUse() ? keepFresh() : load()), region.dataset.refresh * 1000);
}
keepFresh();

for (const form of all("[data-instant]")) {
  let pause;
  const search = async () => {
    if (!form.checkValidity()) return;
    const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
    history.replaceState(null, "", `${form.getAttribute("action")}?${query}`);
    if (await load()) byId("announcer").textContent = byId("results").dataset.summary;
  };
  // Half-typed pinyin is not a search yet.
  const soon = (event) => {
    clearTimeout(pause);
    if (!event.isComposing) pause = setTimeout(search, 150);
  };
  form.addEventListener("input", soon);
  form.addEventListener("compositionend", soon);
}
