// Keeps what is typed in a form, for this tab, until the server says that it is saved.
//
// Browsers refill boxes by their order, under the hidden fields of a newer page. That puts one part's
// title on another, and passes old text off as a change. So such forms turn that off, and come back
// from here whole: with their rows, and with the hidden fields that are marked data-kept.

const keyOf = (name) => `draft ${document.body.dataset.account} ${name}`;
const formKey = (form) => keyOf(form.elements.draft.value);
const keptForms = () => [...document.forms].filter((form) => form.elements.draft);

const controlsOf = (form) => [...form.querySelectorAll("input, select, textarea")]
  .filter(({ type, dataset }) => type !== "checkbox" && type !== "file" && (type !== "hidden" || "kept" in dataset));

const guarded = document.querySelector("[data-guard]");
let unsaved = false, leaving = false;

const draftAt = (key) => JSON.parse(sessionStorage.getItem(key));

function store(form, draft) {
  try {
    sessionStorage.setItem(formKey(form), JSON.stringify(draft));
  } catch {
    sessionStorage.removeItem(formKey(form)); // There is no room, and an older copy would mislead.
  }
}

// What the server said beside the boxes, such as another tab's text. It must outlast the page, or that text would be overwritten unseen.
let notes = [...guarded?.querySelectorAll(".error") ?? []].map((note) => {
  const label = note.parentElement.querySelector(":scope > label")?.firstChild.textContent;
  return label ? `${label} — ${note.textContent}` : note.textContent;
});

export function keep(form) {
  const values = {};
  for (const { name, value, type, checked } of controlsOf(form)) {
    if (type !== "radio" || checked) (values[name] ??= []).push(value);
  }
  if (form === guarded) [unsaved, leaving] = [true, false];
  store(form, { values, notes });
}

// forget drops the copy of a form that the server has, or that is about to take another name.
export function forget(form) {
  sessionStorage.removeItem(formKey(form));
  if (form !== guarded) return;
  [unsaved, notes] = [false, []];
  document.getElementById("restored").hidden = true;
}

// fill puts values in a form's boxes, by their names. Rows are reused, so the focus stays in its box.
export function fill(form, values) {
  for (const list of form.querySelectorAll("[data-rows]")) {
    const count = values[list.dataset.rows]?.length ?? 0;
    while (list.children.length > count) list.lastElementChild.remove();
    while (list.children.length < count) list.append(document.getElementById(list.dataset.row).content.cloneNode(true));
  }
  for (const control of controlsOf(form)) {
    const kept = values[control.name];
    // A list that lacks the value, such as a category that is newer than the page, would drop it.
    if (kept && control.options && ![...control.options].some(({ value }) => value === kept[0])) control.add(new Option(kept[0], kept[0]));
    if (kept && control.type === "radio") control.checked = control.value === kept[0];
    else if (kept?.length) control.value = kept.shift();
  }
}

function refill(form) {
  const draft = draftAt(formKey(form));
  if (!draft) return;
  fill(form, draft.values);
  if (form === guarded) {
    [unsaved, notes] = [true, draft.notes];
    document.getElementById("restored").hidden = false;
    document.getElementById("restored-notes").textContent = notes.join("\n");
  }
}

const saved = document.getElementById("notice")?.dataset.saved;
if (saved && draftAt(keyOf(saved))?.sent) sessionStorage.removeItem(keyOf(saved)); // Otherwise more was typed since.

// A form that was refused comes back merged, with its conflicts marked. The copy stays as it was
// until the next keystroke, so that a reload, which has no marks, meets those conflicts again.
const refused = guarded && "posted" in document.body.dataset ? guarded : null;
unsaved = Boolean(refused);
if (refused && "stored" in refused.dataset) forget(refused);
keptForms().filter((form) => form !== refused).forEach(refill);

const seen = new WeakSet(keptForms());
addEventListener("redrawn", () => {
  for (const form of keptForms().filter((form) => !seen.has(form))) {
    seen.add(form);
    refill(form);
  }
});

addEventListener("input", ({ target }) => {
  const form = target.closest("form");
  if (form?.elements.draft && target.type !== "file") keep(form);
});

addEventListener("click", (event) => {
  const link = event.target.closest("[data-forget]");
  if (!link) return;
  if (unsaved && link.dataset.forget && !confirm(link.dataset.forget)) return event.preventDefault();
  sessionStorage.removeItem(formKey(guarded));
  leaving = true;
});

addEventListener("submit", (event) => {
  if (event.defaultPrevented) return;
  leaving ||= event.target === guarded;
  const draft = event.target.elements.draft && draftAt(formKey(event.target));
  if (draft) store(event.target, { ...draft, sent: true });
});

// Closing the tab would lose the copy. A page that is about to come back needs no question.
addEventListener("returning", () => { leaving = true; });
addEventListener("beforeunload", (event) => unsaved && !leaving && event.preventDefault());
