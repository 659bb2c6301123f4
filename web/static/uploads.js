// Uploads the files that are dropped on a video's form. Each enters the form only once it is whole.
//
// An unfinished upload is noted in localStorage, so that its form offers it again after a reload, or in a later tab.

const byId = (id) => document.getElementById(id);
const parts = byId("parts"), picker = byId("picker"), { form } = picker;
const boxOf = (row, name) => row.querySelector(`[name=part_${name}]`);
const changed = () => form.dispatchEvent(new Event("input", { bubbles: true }));
const withoutExtension = (file) => [...file.replace(/(?<=.)\.[^.]*$/, "")].slice(0, 200).join("");

// An upload has:
//   note     what localStorage keeps: the file's name (file), size and time, its purpose, and the server's name for it (name)
//   noted    whether localStorage has ever had the note
//   row      its item in the list, which shows its state: queued, sending, retrying, paused, failed, fileless or mismatched
//   file     the File, which a reload loses
//   stored   how many bytes the server last said that it has
//   running  the AbortController of the sending that is under way
const uploads = new Set();
const isActive = ({ state }) => state === "sending" || state === "retrying";
const isSame = (file, note) => file.name === note.file && file.size === note.size && file.lastModified === note.modified;

// A new video's form is known by its request id until it has a draft.
const storageKey = () => `uploads ${document.body.dataset.account} ${form.elements.draft.value.split("/")[1] || form.elements.request_id.value}`;
let key = storageKey();
const storedNotes = () => JSON.parse(localStorage.getItem(key)) ?? {};

// store changes only one upload's note, since another tab may have others for the same form.
function store(upload) {
  const notes = { ...storedNotes(), [upload.id]: uploads.has(upload) ? upload.note : undefined };
  try {
    if (Object.values(notes).some(Boolean)) localStorage.setItem(key, JSON.stringify(notes));
    else localStorage.removeItem(key);
    upload.noted = true;
  } catch {
    // There is no room. The upload goes on, and only cannot outlast the page.
  }
}

form.addEventListener("drafted", () => {
  const notes = localStorage.getItem(key);
  localStorage.removeItem(key);
  key = storageKey();
  if (notes) localStorage.setItem(key, notes);
});

// The draft may be made while this loads, so the listener above comes first.
const tus = await import(`./tus.js${new URL(import.meta.url).search}`);

function inBytes(count) {
  const power = Math.min(Math.floor(Math.log2(Math.max(count, 1)) / 10), 4);
  return `${(count / 1024 ** power).toFixed(power && 1)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

function showProgress({ row, note }, sent) {
  Object.assign(row.querySelector("progress"), { max: note.size || 1, value: sent });
  row.querySelector("[data-sent]").textContent = `${inBytes(sent)} / ${inBytes(note.size)}`;
}

// askStored learns how much of a stopped upload the server has.
async function askStored(upload) {
  upload.stored = await tus.storedOf(upload.note.name);
  if (upload.state !== "sending") showProgress(upload, upload.stored);
}

function enter(upload, state, reason) {
  const { row } = upload, hadFocus = row.contains(document.activeElement);
  if (state !== "sending") showProgress(upload, upload.stored); // Bytes that were on their way may not have arrived.
  upload.state = row.dataset.state = state;
  for (const piece of row.querySelectorAll("[data-in]")) piece.hidden = !piece.dataset.in.split(" ").includes(state);
  const reasons = [...row.querySelectorAll("[data-reason]")], shown = reasons.find((text) => text.dataset.reason === reason) ?? reasons.at(-1);
  for (const text of reasons) text.hidden = text !== shown;
  if (hadFocus && document.activeElement.hidden) row.querySelector("button:not([hidden])").focus();
}

function add(note, id = `${Date.now()}-${Math.random()}`) {
  const upload = { id, note, stored: 0, row: byId("new-upload").content.firstElementChild.cloneNode(true) };
  upload.row.querySelector("[data-name]").textContent = note.file;
  upload.row.querySelector("[data-for]").hidden = note.purpose !== "replacement";
  upload.row.addEventListener("click", ({ target }) => actions[target.dataset.upload]?.(upload));
  byId(note.purpose === "cover" ? "cover-uploads" : "uploads").append(upload.row);
  uploads.add(upload);
  return upload;
}

function remove(upload) {
  if (upload.row.contains(document.activeElement)) byId(upload.note.purpose === "cover" ? "pick-cover" : "pick-files").focus();
  uploads.delete(upload);
  upload.row.remove();
  store(upload);
  if (!uploads.size) byId("unfinished").hidden = true;
}

// Videos go one at a time, so that they become parts in the order in which they were dropped. A cover waits for none.
function advance() {
  for (const upload of uploads) {
    const videoUnderWay = [...uploads].some((other) => isActive(other) && other.note.purpose !== "cover");
    if (upload.state === "queued" && !upload.running && (upload.note.purpose === "cover" || !videoUnderWay)) run(upload);
  }
}

async function run(upload) {
  const { note } = upload, { signal } = (upload.running = new AbortController());
  enter(upload, "sending");
  try {
    await tus.send(upload.file, note.name, {
      signal,
      onName(name) {
        note.name = name;
        store(upload);
      },
      onProgress(sent) {
        if (upload.state === "retrying") enter(upload, "sending");
        showProgress(upload, sent);
      },
      onStored(count) { upload.stored = count; },
      onRetry: () => enter(upload, "retrying"),
    });
    finish(upload);
  } catch (error) {
    if (error.reason === "UPLOAD_NOT_FOUND") [note.name, upload.stored] = ["", 0];
    if (!signal.aborted) enter(upload, error instanceof tus.Refusal ? "failed" : "fileless", error.reason);
  }
  if (signal.aborted && !uploads.has(upload)) discard(note);
  upload.running = null;
  advance();
}

// If this fails, the upload expires.
const discard = ({ name }) => name && tus.terminate(name).catch(() => {});

function finish(upload) {
  if (!uploads.has(upload)) return;
  if (upload.note.purpose === "cover") placeCover(upload);
  else placePart(upload.note);
  changed();
  remove(upload);
  byId("uploaded").textContent = byId("uploaded").dataset.text.replace("NAME", () => upload.note.file);
}

function placePart({ name, file, replaces }) {
  const rows = [...parts.children];
  if (rows.some((row) => boxOf(row, "filename").value === name)) return;
  let row = replaces && rows.find((other) => (replaces.cid ? boxOf(other, "cid").value === replaces.cid : boxOf(other, "filename").value === replaces.filename));
  row ??= rows.find((other) => !boxOf(other, "cid").value && !boxOf(other, "filename").value);
  row ??= parts.appendChild(byId("new-part").content.firstElementChild.cloneNode(true));
  if (boxOf(row, "filename").value) boxOf(row, "duration_seconds").value = ""; // It was the old file's.
  else boxOf(row, "title").value ||= withoutExtension(file);
  boxOf(row, "filename").value = name;
}

const preview = byId("cover-preview");
function placeCover({ note, file }) {
  form.elements.cover_url.value = preview.dataset.name = note.name;
  URL.revokeObjectURL(preview.src);
  preview.hidden = !file;
  if (file) preview.src = URL.createObjectURL(file);
}
preview.addEventListener("error", () => { preview.hidden = true; });
form.addEventListener("input", () => { preview.hidden ||= form.elements.cover_url.value !== preview.dataset.name; });

const actions = {
  pause(upload) {
    upload.running?.abort();
    enter(upload, "paused");
    if (upload.note.name) askStored(upload).catch(() => {}); // The row then shows the server's last answer.
    advance();
  },
  resume(upload) {
    enter(upload, "queued");
    advance();
  },
  cancel(upload) {
    if (upload.noted && !storedNotes()[upload.id]) upload.note.name = ""; // Another tab may have finished it, so it is not ours to delete.
    remove(upload);
    if (upload.running) upload.running.abort();
    else discard(upload.note);
    advance();
  },
  pick: (upload) => pick({ multiple: false }, ([file]) => (isSame(file, upload.note) ? resumeWith(upload, file) : enter(upload, "mismatched"))),
};

function resumeWith(upload, file) {
  upload.file = file;
  actions.resume(upload);
}

// take uploads files as parts, as the cover, or in place of a part's file. One that is unfinished goes on instead.
function take(files, purpose, replaces) {
  const rivals = ({ note }) => purpose !== "part" && note.purpose === purpose && JSON.stringify(note.replaces) === JSON.stringify(replaces);
  for (const file of files) {
    let upload = [...uploads].find(({ note }) => isSame(file, note) && (purpose === "part" || rivals({ note })));
    if (!upload) {
      [...uploads].filter(rivals).forEach(actions.cancel);
      upload = add({ file: file.name, size: file.size, modified: file.lastModified, purpose, replaces });
      store(upload);
    }
    if (!isActive(upload)) resumeWith(upload, file);
  }
  if (purpose === "part" && byId("autosave") && !form.elements.title.value) form.elements.title.value = withoutExtension(files[0].name);
  changed(); // A new form is found again only by what drafts.js keeps of it.
}

const takeParts = (files) => take(files, "part");
let onPicked = takeParts;
function pick({ multiple, accept = "" }, then) {
  onPicked = then;
  Object.assign(picker, { multiple, accept }).click();
}
picker.addEventListener("change", () => {
  const files = [...picker.files];
  picker.value = "";
  if (files.length) onPicked(files);
  onPicked = takeParts;
});

form.addEventListener("click", (event) => {
  const button = event.target.closest("button"), purpose = button?.dataset.pick;
  if (purpose === "part") {
    pick({ multiple: true }, takeParts);
  } else if (purpose === "cover") {
    pick({ multiple: false, accept: "image/jpeg,image/png,image/gif,image/webp,image/avif" }, (files) => take(files, purpose));
  } else if (purpose === "replacement") {
    const row = button.closest("li"), replaces = { cid: boxOf(row, "cid").value, filename: boxOf(row, "filename").value };
    pick({ multiple: false }, (files) => {
      take(files, purpose, replaces);
      byId("files").scrollIntoView({ block: "nearest" });
    });
  } else if (button?.type === "submit" && uploads.size) { // Enter in a box clicks a button too.
    event.preventDefault();
    byId("unfinished").hidden = false;
    byId("unfinished").scrollIntoView({ block: "nearest" });
  }
}, true);

// The whole page takes a drop, since a browser would leave it to show a file that missed. An image is the cover.
const hasFiles = (event) => event.dataTransfer.types.includes("Files");
addEventListener("dragover", (event) => {
  if (!hasFiles(event)) return;
  event.preventDefault();
  form.classList.add("dragging");
});
addEventListener("dragleave", () => form.classList.remove("dragging"));
addEventListener("drop", (event) => {
  if (!hasFiles(event)) return;
  event.preventDefault();
  form.classList.remove("dragging");
  const files = [...event.dataTransfer.files], isImage = (file) => file.type.startsWith("image/");
  const videos = files.filter((file) => !isImage(file));
  if (videos.length) takeParts(videos);
  if (files.some(isImage)) take([files.find(isImage)], "cover");
});

// A row that waits for its file may be another tab's upload. It goes when that has ended.
addEventListener("storage", (event) => {
  if (event.key !== key) return;
  const notes = storedNotes();
  for (const upload of [...uploads].filter(({ file }) => !file)) {
    if (notes[upload.id]) Object.assign(upload.note, notes[upload.id]);
    else remove(upload);
  }
});

addEventListener("beforeunload", (event) => [...uploads].some((upload) => upload.file) && event.preventDefault());

const earlier = Object.entries(storedNotes()).map(([id, note]) => Object.assign(add(note, id), { noted: true }));
earlier.forEach((upload) => enter(upload, "fileless"));
byId("files").dataset.ready = "";
for (const upload of earlier.filter(({ note }) => note.name)) {
  try {
    await askStored(upload);
    if (!upload.file && upload.stored === upload.note.size) finish(upload);
  } catch (error) {
    if (error.reason === "UPLOAD_NOT_FOUND" && !upload.file) upload.note.name = "";
  }
}
