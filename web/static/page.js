// The server draws every page. The scripts add what HTML lacks, and this one has what all pages need.

const all = (selector) => [...document.querySelectorAll(selector)];

const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
document.cookie = `gaojian_zone=${zone}; path=/; max-age=31536000; samesite=lax`;

// A cover that fails to load gives way to the letter behind it.
addEventListener("error", ({ target }) => target.matches?.(".cover img") && target.remove(), true);
all(".cover img").filter((img) => img.complete && !img.naturalWidth).forEach((img) => img.remove());

(document.querySelector("[aria-invalid]") ?? document.getElementById("notice"))?.focus();

if (document.querySelector("#notice[data-saved=signed-out]")) [sessionStorage, localStorage].forEach((storage) => storage.clear());

// The answer to a form takes an address of its own, so that reloading it sends nothing again.
if (document.body.dataset.address) history.replaceState(null, "", document.body.dataset.address + location.hash);

// A page that Back takes from memory has forms that were sent already. drafts.js refills the fresh one.
addEventListener("pageshow", ({ persisted }) => {
  if (!persisted) return;
  dispatchEvent(new Event("returning"));
  location.reload();
});

addEventListener("submit", (event) => {
  const form = event.target;
  if (form.method !== "post") return;
  const question = (form.querySelector(":checked[data-confirm]") ?? form).dataset.confirm;
  // The request id makes a second click harmless. This only spares the request.
  if (form.ariaBusy || (question && !confirm(question))) return event.preventDefault();
  Object.assign(form, { ariaBusy: "true", inert: form.matches("[data-guard]") }); // What is typed now would not be sent.
  setTimeout(() => Object.assign(form, { ariaBusy: null, inert: false }), form.dataset.patience * 1000 || 5000);
  if (form.matches("#preferences")) {
    form.elements.back.value = location.pathname + location.search; // A search changes the address.
    dispatchEvent(new Event("returning"));
  }
}, true);

addEventListener("click", ({ target }) => {
  all(".menu[open]").filter((menu) => !menu.contains(target)).forEach((menu) => { menu.open = false; });
});

addEventListener("keydown", (event) => {
  const menu = event.key === "Escape" && !event.isComposing && event.target.closest(".menu[open]");
  if (!menu) return;
  menu.open = false;
  menu.querySelector("summary").focus();
  event.preventDefault();
}, true);
