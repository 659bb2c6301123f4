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

function pause() {
  if (paused) paused.hidden = false;
}

// So may be the next letter after a click has taken the focus from a reason that is half typed.
addEventListener("pointerdown", ({ target }) => {
  const box = document.activeElement;
  if (box.dataset.send && box.value && !box.form.contains(target)) pause();
});

// A deliberate key may be the first letter of a word, so it waits to see whether another follows.
const WORD_MS = 400;
let held;

function pressShortcut(event) {
  if (paused?.hidden === false) return;
  const control = all("[data-key]").find((candidate) => candidate.dataset.key === event.key.toLowerCase());
  if (held && control !== held.control) {
    clearTimeout(held.timer);
    held = null;
    return pause();
  }
  if (!control) return /^\p{L}$|^Process$/u.test(event.key) && pause();
  event.preventDefault();
  if (control.matches("[data-deliberate]:not([aria-disabled])")) {
    held ??= { control, timer: setTimeout(() => { held = null; control.click(); }, WORD_MS) };
  } else if (control.matches("a, button")) {
    control.click();
  } else {
    control.focus();
  }
}

addEventListener("keydown", (event) => {
  // People press J, K and other letters at a player, and mean it for the player.
  const { target, key } = event, playing = document.fullscreenElement ?? target.closest("[data-own-keys]");
  const typing = playing || target.matches("textarea, select, input:not([type=checkbox])");
  if (event.isComposing) return;
  // Enter would press the form's first button, and does so again and again while it is held down.
  if (key === "Enter" && target.matches("[data-no-enter]")) return event.preventDefault();
  // A key that is held down must not approve the whole queue.
  if (event.repeat) return;
  if (key === "Escape") {
    if (paused) paused.hidden = true;
    clearTimeout(held?.timer);
    held = null;
    if (target.dataset.send || playing) target.blur();
  } else if (key === "Enter" && (event.ctrlKey || event.metaKey)) {
    document.getElementById(target.dataset.send)?.click();
  } else if (!typing && !event.ctrlKey && !event.metaKey && !event.altKey) {
    pressShortcut(event);
  }
});
