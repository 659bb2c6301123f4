// Shortcut keys, and the guards that keep a slip of the hand from approving a video.

const all = (selector) => [...document.querySelectorAll(selector)];

// A button that is marked data-deliberate works only once the page and the keyboard have been still for a moment.
// So a second press or click, meant for the last video, does not land on this one.
const STILL_MS = 700;
let arming;
function disarm() {
  const mark = (disabled) => all("[data-deliberate]").forEach((button) => { button.ariaDisabled = disabled; });
  mark("true");
  clearTimeout(arming);
  arming = setTimeout(() => mark(null), STILL_MS);
}
disarm();

addEventListener("click", (event) => {
  if (!event.target.closest("[data-deliberate][aria-disabled]")) return;
  event.preventDefault();
  disarm();
}, true);

// A letter that is no shortcut is typing that has missed its box. The letters after it must do nothing, until Esc.
const paused = document.getElementById("paused");

function pressShortcut(event) {
  if (paused?.hidden === false) return;
  const control = all("[data-key]").find((candidate) => candidate.dataset.key === event.key.toLowerCase());
  if (!control) {
    if (paused && /^\p{L}$|^Process$/u.test(event.key)) paused.hidden = false;
    return;
  }
  event.preventDefault();
  if (control.matches("a, button")) control.click();
  else control.focus();
}

addEventListener("keydown", (event) => {
  const { target, key } = event, typing = target.matches("textarea, select, input:not([type=checkbox])");
  // A key that is held down must not approve the whole queue.
  if (event.repeat || event.isComposing) return;
  if (key === "Escape") {
    if (paused) paused.hidden = true;
    if (target.dataset.send) target.blur();
  } else if (key === "Enter" && target.matches("[data-no-enter]")) {
    event.preventDefault();
  } else if (key === "Enter" && (event.ctrlKey || event.metaKey)) {
    document.getElementById(target.dataset.send)?.click();
  } else if (!typing && !event.ctrlKey && !event.metaKey && !event.altKey) {
    pressShortcut(event);
  }
});
