// Requests to the routes in routes.py, video.py and benchmark.py. File names stay in the browser.

const HEARTBEAT_INTERVAL_MS = 3000;
const HEARTBEAT_TIMEOUT_MS = 20000;

class ConnectionError extends Error {
  constructor() {
    super("The connection to the server was lost. Your work is still here: try again when the server is running.");
  }
}

/** Return the text to display for `error`. `prefix` names the action that failed. */
export function formatError(prefix, error) {
  return error instanceof ConnectionError ? error.message : `${prefix}: ${error.message}.`;
}

const resolveUrl = (route) => new URL(route, import.meta.url);

/** Abort `controller` when the server stops responding. A dropped network does not fail a pending request. */
async function monitorConnection(controller) {
  while (true) {
    await new Promise((resolve) => setTimeout(resolve, HEARTBEAT_INTERVAL_MS));
    if (controller.signal.aborted) return;
    const timer = setTimeout(() => controller.abort(), HEARTBEAT_TIMEOUT_MS);
    await fetch(resolveUrl("config"), { signal: controller.signal }).catch(() => controller.abort());
    clearTimeout(timer);
  }
}

/** Return `parseBody(response)`. Throws ConnectionError, or an Error with the server's message. */
async function sendRequest(route, options, parseBody) {
  const controller = new AbortController();
  const signal = AbortSignal.any([controller.signal, options.signal].filter(Boolean));
  monitorConnection(controller);
  try {
    const response = await fetch(resolveUrl(route), { ...options, signal });
    if (response.ok) return await parseBody(response);
    const { detail } = await response.json().catch(() => ({}));
    throw new Error(detail ?? `the server failed with status ${response.status}`);
  } catch (error) {
    throw error instanceof TypeError || controller.signal.aborted ? new ConnectionError() : error;
  } finally {
    controller.abort();
  }
}

function createFormData(entries) {
  const body = new FormData();
  for (const [name, value] of entries) if (value) body.append(name, value);
  return body;
}

/** Post `entries`, pairs of a name and a string or Blob. Returns the response's fields, `file` and `preview`. */
async function postForm(route, entries, signal) {
  const body = createFormData(entries);
  const form = await sendRequest(route, { method: "POST", body, signal }, (response) => response.formData());
  const result = { ...JSON.parse(form.get("fields")), preview: await createImageBitmap(form.get("preview")) };
  return form.has("image") ? { ...result, file: form.get("image") } : result;
}

export function fetchText(route) {
  return sendRequest(route, {}, (response) => response.text());
}

export function postJson(route, value) {
  const options = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(value) };
  return sendRequest(route, options, (response) => response.json());
}

export async function fetchExample(name, signal) {
  return new File([await sendRequest(`examples/${name}`, { signal }, (response) => response.blob())], name);
}

/** Return `{file, preview, width, height}`. */
export async function requestPreview(file, signal) {
  return { file, ...(await postForm("preview", [["image", file]], signal)) };
}

/** Return a mask layer: `file` is the hole at the size of `photo`. `hole` is "white", "black" or "". */
export async function requestMaskLayer(photo, mask, hole, signal) {
  return { type: "mask", ...(await postForm("mask", Object.entries({ image: photo.file, mask, hole }), signal)) };
}

/** Return a mask layer for `prompts`, each of which is `{kind: "point" | "box" | "exclude", coordinates}`. */
export async function requestSelectionLayer(photo, prompts, signal) {
  const fields = prompts.map(({ kind, coordinates }) => [kind, coordinates.join()]);
  return { type: "mask", prompts, ...(await postForm("select", [["image", photo.file], ...fields], signal)) };
}

/** Return `{file, preview, summary, landmarks}` for the filled photo. */
export function requestFill({ photo, layers, reference }, model, signal) {
  const json = JSON.stringify(layers, ["type", "width", "points"]);
  const fields = { image: photo.file, layers: new Blob([json]), reference: reference?.file, model };
  const masks = layers.filter(({ type }) => type === "mask").map(({ file }) => ["masks", file]);
  return postForm("fill", [...Object.entries(fields), ...masks], signal);
}

/** Return `{file, preview, width, height}` for the video's first frame. */
export async function requestVideoPreview(file, signal) {
  return { file, ...(await postForm("video/preview", [["video", file]], signal)) };
}

/** Return `{file, summary}` for the filled video. */
export function requestVideoFill(file, strokes, lookahead, signal) {
  const body = createFormData(Object.entries({ video: file, layers: new Blob([JSON.stringify(strokes)]), lookahead }));
  return sendRequest("video/fill", { method: "POST", body, signal }, async (response) => ({
    file: await response.blob(),
    summary: response.headers.get("X-Summary"),
  }));
}
