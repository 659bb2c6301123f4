// A client of the tus protocol, for the pages' own upload route.

const ROOT = "/studio/uploads";
const CHUNK_BYTES = 32 << 20;
const STALL_MS = 60_000;
const LONGEST_WAIT_MS = 15_000;

// Refusal is an answer that trying again would not change.
export class Refusal extends Error {
  constructor({ status, responseText }) {
    super(`the upload was refused with the status ${status}`);
    this.reason = { 401: "SIGNED_OUT", 404: "UPLOAD_NOT_FOUND", 507: "FULL" }[status] ?? /^[A-Z_]+(?=:)/.exec(responseText)?.[0];
  }
}

// 409 means that the offset has moved, as when a request that seemed lost is still being stored.
const passes = (status) => [408, 409, 423, 429].includes(status) || (status >= 500 && status !== 507);

// fetch cannot tell how much of a body it has sent, so this uses XMLHttpRequest.
function request(method, name, { headers, body, signal, onProgress } = {}) {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const xhr = new XMLHttpRequest(), abort = () => xhr.abort();
    let stalled = setTimeout(abort, STALL_MS);
    xhr.open(method, name ? `${ROOT}/${name}` : ROOT);
    for (const [header, value] of Object.entries({
      "Tus-Resumable": "1.0.0",
      "Gaojian-Form-Token": document.querySelector("[name=form_token]").value,
      "Gaojian-Account": encodeURIComponent(document.body.dataset.account),
      ...headers,
    })) xhr.setRequestHeader(header, value);
    xhr.upload.onprogress = ({ loaded }) => {
      clearTimeout(stalled);
      stalled = setTimeout(abort, STALL_MS);
      onProgress?.(loaded);
    };
    xhr.onloadend = () => {
      clearTimeout(stalled);
      signal?.removeEventListener("abort", abort);
      if (xhr.status >= 200 && xhr.status < 300) resolve(xhr);
      else reject(xhr.status && !passes(xhr.status) ? new Refusal(xhr) : new Error("the server did not answer"));
    };
    signal?.addEventListener("abort", abort);
    xhr.send(body);
  });
}

function sleep(ms, signal) {
  return new Promise((resolve) => {
    setTimeout(resolve, ms);
    signal.addEventListener("abort", resolve, { once: true });
  });
}

const offsetIn = (reply) => Number(reply.getResponseHeader("Upload-Offset"));

// storedOf returns how many bytes of an upload the server has.
export const storedOf = async (name, signal) => offsetIn(await request("HEAD", name, { signal }));

export const terminate = (name) => request("DELETE", name);

// send uploads a file, or the rest of it if the upload has a name already. It tries until it is done, refused or aborted.
// onProgress is given how many bytes have left the browser, and onStored how many the server says that it has.
export async function send(file, name, { signal, onName, onProgress, onStored, onRetry }) {
  for (let wait = 500; ; wait = Math.min(2 * wait, LONGEST_WAIT_MS)) {
    try {
      if (!name) {
        // This is never aborted, since an upload whose name was not learnt could not be cancelled.
        const created = await request("POST", "", { headers: { "Upload-Length": file.size } });
        name = created.getResponseHeader("Location").split("/").pop();
        onName(name);
      }
      let offset = await storedOf(name, signal);
      while (offset < file.size) {
        const from = offset, body = file.slice(from, from + CHUNK_BYTES);
        onStored(from);
        await body.slice(0, 1).arrayBuffer(); // A file that has changed or gone would otherwise look like a cut connection.
        onProgress(from);
        offset = offsetIn(await request("PATCH", name, {
          headers: { "Content-Type": "application/offset+octet-stream", "Upload-Offset": from },
          body, signal, onProgress: (sent) => onProgress(from + sent),
        }));
        wait = 500;
      }
      return;
    } catch (error) {
      if (signal.aborted || error instanceof Refusal || error instanceof DOMException) throw error;
    }
    onRetry();
    await sleep(wait, signal);
    signal.throwIfAborted();
  }
}
