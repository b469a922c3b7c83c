// Requests to the routes in routes.py, video.py and benchmark.py. File names stay in the browser.

const HEARTBEAT_INTERVAL_MS = 500;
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

/** Poll the progress of a request, and abort `controller` when the server stops responding, as on a dropped network. */
async function monitorRequest(query, controller, onProgress) {
  const { signal } = controller;
  while (!signal.aborted) {
    await new Promise((resolve) => setTimeout(resolve, HEARTBEAT_INTERVAL_MS));
    const timer = setTimeout(() => controller.abort(), HEARTBEAT_TIMEOUT_MS);
    const response = await fetch(resolveUrl(`progress${query}`), { signal }).catch(() => controller.abort());
    const progress = response?.ok && (await response.json().catch(() => ""));
    clearTimeout(timer);
    if (progress) onProgress?.(progress);
  }
}

/** Return `parseBody(response)`. Throws ConnectionError, or an Error with the server's message. */
async function sendRequest(route, { onProgress, ...options }, parseBody) {
  const controller = new AbortController();
  const signal = AbortSignal.any([controller.signal, options.signal].filter(Boolean));
  const query = `?request_id=${crypto.getRandomValues(new BigUint64Array(2)).join("")}`;
  monitorRequest(query, controller, onProgress);
  try {
    const response = await fetch(resolveUrl(route + query), { ...options, signal });
    if (response.ok) return await parseBody(response);
    const { detail } = await response.json().catch(() => ({}));
    throw new Error(detail ?? `the server failed with status ${response.status}`);
  } catch (error) {
    throw error instanceof TypeError || controller.signal.aborted ? new ConnectionError() : error;
  } finally {
    controller.abort();
  }
}

/** Post `entries`, pairs of a name and a string or Blob. Returns the response's fields and its files. */
async function postForm(route, entries, signal, onProgress) {
  const body = new FormData();
  for (const [name, value] of entries) if (value) body.append(name, value);
  const options = { method: "POST", body, signal, onProgress };
  const form = await sendRequest(route, options, (response) => response.formData());
  const { fields, image, preview, video } = Object.fromEntries(form);
  const files = video ? { file: new Blob([video], { type: "video/mp4" }) } : { file: image };
  return { ...JSON.parse(fields), ...files, preview: preview && (await createImageBitmap(preview)) };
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
  return { ...(await postForm("preview", [["image", file]], signal)), file };
}

/** Return a mask layer: `file` is the hole at the size of `photo`. `hole` is "white", "black" or "". */
export async function requestMaskLayer(photo, mask, hole, signal) {
  return { type: "mask", ...(await postForm("mask", Object.entries({ image: photo.file, mask, hole }), signal)) };
}

/** Return the layer for `prompt`, `{kind: "point" | "box" | "exclude", coordinates}`, which follows `history`. */
export async function requestSelection(photo, prompt, history, signal) {
  const [type, route, field] =
    prompt.kind === "exclude"
      ? ["subtraction", "subtract", ["prompts", JSON.stringify([...history, prompt])]]
      : ["mask", "select", [prompt.kind, prompt.coordinates.join()]];
  return { type, prompt, ...(await postForm(route, [["image", photo.file], field], signal)) };
}

/** Return a mask layer for the text in a photo, or for the logos in a video. `region` is four numbers, or null. */
export async function requestOverlayLayer({ video, file }, region, signal) {
  const entries = Object.entries({ video, image: !video && file, region: region?.join() });
  return { type: "mask", ...(await postForm(video ? "video/logo" : "text", entries, signal)) };
}

/** Return `{video, file, preview, width, height}`, in which `file` is the first frame. */
export async function requestVideoPreview(video, signal) {
  return { video, ...(await postForm("video/preview", [["video", video]], signal)) };
}

/** Return `{file, summary}` for the filled photo or video. A photo also has `preview`, and a face `landmarks`. */
export function requestFill({ photo, layers, reference }, settings, signal, onProgress) {
  const { video, file } = photo;
  const drawnLayers = layers.filter(({ isText }) => !isText);
  const json = new Blob([JSON.stringify(drawnLayers, ["type", "width", "points"])]);
  const { isText: text, region } = layers.find(({ isText }) => isText) ?? {};
  const fields = { video, image: !video && file, layers: json, reference: reference?.file, text, ...settings };
  const masks = layers.map((layer) => ["masks", layer.file]);
  const entries = [...Object.entries(fields), ["region", region?.join()], ...masks];
  return postForm(video ? "video/fill" : "fill", entries, signal, onProgress);
}
