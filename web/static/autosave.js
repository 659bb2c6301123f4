// Saves a new video's form to its draft as it is typed, and says whether it is saved. draft.go is the other side.
//
// Until a save is answered, nobody knows whether it was made. So it is sent again unchanged before anything
// else is, and it waits in a hidden field, which drafts.js brings back after a reload.

const { keep, forget, fill } = await import(`./drafts.js${new URL(import.meta.url).search}`);

const PAUSE_MS = 800, LONGEST_PAUSE_MS = 10_000, RETRY_MS = 3000, PATIENCE_MS = 30_000;

const byId = (id) => document.getElementById(id);
const status = byId("autosave"), form = status.closest("form");
const { draft, version, unanswered, publishing_touched: touched } = form.elements;
const draftID = () => draft.value.split("/")[1];
const typed = () => new URLSearchParams(new FormData(form)).toString();

const restored = !byId("restored").hidden, refused = "posted" in document.body.dataset && !("stored" in form.dataset);
let saved = restored || refused ? null : typed(); // the form as the server has it
let timer, saving, firstUnsaved, merges = 0, remark = "";

function say(state, detail = "") {
  status.className = `scripted ${{ saved: "good", saving: "plain", unsaved: "bad" }[state]}`;
  status.dataset.state = state;
  const text = `${status.dataset[state]} ${detail}`.trim();
  if (status.textContent !== text) status.textContent = text;
}

function saveIn(delay) {
  clearTimeout(timer);
  timer = setTimeout(save, delay);
}

function save() {
  clearTimeout(timer);
  firstUnsaved = null;
  saving ??= saveOnce().finally(() => { saving = null; });
  return saving;
}

async function saveOnce() {
  if (!unanswered.value && typed() === saved) return showSaved();
  const sent = (unanswered.value ||= typed());
  keep(form);
  const reply = await send(sent);
  if (reply.again) {
    say("unsaved", reply.problem);
    return saveIn(RETRY_MS);
  }
  const unchanged = typed() === sent;
  unanswered.value = "";
  if (reply.merged && unchanged) adopt(reply);
  else if (!reply.merged && !reply.problem) goOnFrom(reply);

  if (unchanged && !reply.merged && !reply.problem) {
    touched.value = "";
    saved = typed();
    return showSaved();
  }
  saved = null;
  keep(form);
  if (unchanged && reply.problem) return say("unsaved", reply.problem);
  say("saving");
  saveIn(unchanged ? 0 : PAUSE_MS);
}

function showSaved() {
  forget(form);
  if (draftID()) say("saved", remark);
  else status.textContent = "";
}

async function send(body) {
  const offline = byId("stale").dataset.offline;
  try {
    const reply = await fetch(draftID() ? `/studio/drafts/${draftID()}` : "/studio/drafts", {
      method: "POST", body: new URLSearchParams(body), headers: { "Gaojian-Refresh": "1" }, signal: AbortSignal.timeout(PATIENCE_MS),
    });
    if (reply.ok) return await reply.json();
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    return { problem: page.getElementById("problem")?.textContent ?? offline, again: ![400, 403, 404, 409, 413].includes(reply.status) };
  } catch {
    return { problem: offline, again: true };
  }
}

// adopt shows what was saved elsewhere, merged with what was typed here.
function adopt(reply) {
  fill(form, reply.merged);
  version.value = reply.version;
  if (touched.value === "false") touched.value = "";
  remark = status.dataset.merged;
  merges++;
}

// From its first save on, the form is the draft's editor, at the draft's address.
function goOnFrom(reply) {
  version.value = reply.version;
  if (draftID()) return;
  forget(form);
  draft.value += reply.id;
  const path = `/studio/archives/${reply.id}`;
  history.replaceState(null, "", `${path}/edit`);
  Object.assign(byId("delete-draft"), { hidden: false, formAction: `${path}/delete` });
  form.dispatchEvent(new Event("drafted"));
}

form.addEventListener("input", ({ target }) => {
  if (target.type === "file") return;
  remark = "";
  document.querySelector("#notice.good")?.classList.add("outdated"); // It may say that the draft is saved.
  firstUnsaved ??= Date.now();
  if (status.dataset.state !== "unsaved") say("saving");
  saveIn(Date.now() - firstUnsaved > LONGEST_PAUSE_MS ? 0 : PAUSE_MS);
});

// A button sends the form only once no save is unanswered, and not if that save has changed what the form shows.
form.addEventListener("click", async (event) => {
  const button = event.target.closest("button");
  if (button?.type !== "submit" || event.defaultPrevented || !unanswered.value) return;
  event.preventDefault();
  const before = merges;
  await save();
  if (!unanswered.value && merges === before) button.click();
});
form.addEventListener("submit", () => clearTimeout(timer));

if (refused) say("unsaved");
else if (typed() !== saved) save();
else if (draftID()) say("saved");
