// The editor's only state. The screen, each fill and the download all derive from `session.state`.

import * as client from "./client.js";
import { History } from "./history.js";

const FIRST_SELECTION_LABEL = "Selecting… The first click takes longer, and first use downloads a 156 MB model.";

export class Session {
  // `original` is the photo as opened, or the first frame of `original.video`. `layers` is the mask drawn over `photo`.
  // Filling a photo replaces `photo` and clears the mask. Filling a video sets `result` and keeps the mask, so that
  // the next fill starts from the original again and nothing is encoded twice. A video's text changes from
  // frame to frame, so the layer `{isText, region}` stands for it. `region` limits the next search for text or logos.
  #history = new History({ original: null, photo: null, layers: [], reference: null, result: null, region: null });
  #tasks = []; // pending steps, of which the first is running
  #options;
  downloadedState = null;
  error = "";

  /** `options` is `{isVideo, maxFileMegabytes, onChange}`. */
  constructor(options) {
    this.#options = options;
  }

  get state() {
    return this.#history.current;
  }

  /** A description of the running request, or undefined. */
  get activity() {
    return this.#tasks[0]?.label;
  }

  /** The mask's layers, followed by the pending strokes and, as layers with only a `prompt`, the pending clicks. */
  get visibleLayers() {
    return [...this.state.layers, ...this.#tasks.flatMap(({ layer }) => layer ?? [])];
  }

  /** Strokes and clicks queue behind any request, except one that replaces the photo under them. */
  get canDraw() {
    return !this.#tasks.some(({ replacesPhoto }) => replacesPhoto);
  }

  get canUndo() {
    return this.#tasks.length > 0 || this.#history.canUndo;
  }

  get canRedo() {
    return this.#tasks.length === 0 && this.#history.canRedo;
  }

  get hasUnsavedEdits() {
    const { layers, result } = this.state;
    if (this.visibleLayers.length > 0 && (layers !== result?.layers || result.isPreview || this.activity)) {
      return true;
    }
    return this.state !== this.downloadedState && this.#history.states.some((state) => state.layers.length > 0);
  }

  /** Cancel the latest pending step if there is one, and otherwise go back one step. */
  undo() {
    if (this.#tasks.length > 0) this.#tasks.pop().controller?.abort();
    else this.#history.undo();
    this.#finishAction();
  }

  redo() {
    if (this.canRedo) this.#history.redo();
    this.#finishAction();
  }

  /** Apply `changes` to the state as one step. */
  update(changes) {
    this.#history.push(changes);
    this.#finishAction();
  }

  /** Add a stroke, or the object under `layer.prompt`, on top of the mask. */
  addLayer(layer) {
    const { prompt } = layer;
    if (!prompt && !this.activity) return this.update({ layers: [...this.state.layers, layer] });
    const listPrompts = () => this.state.layers.flatMap((earlier) => earlier.prompt ?? []);
    this.#enqueueTask({
      label: listPrompts().length > 0 || !prompt ? "Selecting…" : FIRST_SELECTION_LABEL,
      errorPrefix: "Cannot select",
      layer,
      run: async (signal) => {
        const { photo, layers } = this.state;
        const added = prompt ? await client.requestSelection(photo, prompt, listPrompts(), signal) : layer;
        return { layers: [...layers, added] };
      },
    });
  }

  openPhoto(file) {
    const request = this.#options.isVideo ? client.requestVideoPreview : client.requestPreview;
    this.#openFile(file, async (blob, signal) => this.#replacePhoto(await request(blob, signal), file.name), true);
  }

  openReference(file) {
    this.#openFile(file, async (blob, signal) => ({ reference: await client.requestPreview(blob, signal) }));
  }

  openMask(file, hole) {
    this.#openFile(file, async (blob, signal) => ({
      layers: [...this.state.layers, await client.requestMaskLayer(this.#requirePhoto(), blob, hole, signal)],
    }));
  }

  /** Add the text in a photo, or the logos in a video, to the mask. */
  findOverlay() {
    const name = this.#options.isVideo ? "a logo" : "text";
    this.#enqueueTask({
      label: `Finding ${name}…`,
      errorPrefix: `Cannot find ${name}`,
      run: async (signal) => {
        const { layers, region } = this.state;
        return { layers: [...layers, await client.requestOverlayLayer(this.#requirePhoto(), region, signal)] };
      },
    });
  }

  /** Add the text in each frame of a video to the mask, and play the video with the whole mask tinted. */
  findVideoText(settings) {
    const task = {
      label: "Finding text…",
      errorPrefix: "Cannot find text",
      run: async (signal) => {
        const { region } = this.state;
        const layers = [...this.state.layers.filter(({ isText }) => !isText), { isText: true, region }];
        const request = [{ photo: this.#requirePhoto(), layers }, { ...settings, preview: true }];
        const { file } = await client.requestFill(...request, signal, this.#createProgressHandler(task));
        const summary = "The video shows the mask in pink. Press Fill to remove it.";
        return { layers, result: { file, summary, settings, layers, isPreview: true } };
      },
    };
    this.#enqueueTask(task);
  }

  /** Open an example's photo, mask and optional reference as one step, and fill it as the next. */
  openExample(names, settings) {
    this.#enqueueTask({
      label: "Opening the example…",
      errorPrefix: "Cannot open the example",
      replacesPhoto: true,
      run: async (signal) => {
        const [image, mask, reference] = await Promise.all(names.map((name) => client.fetchExample(name, signal)));
        const photo = await client.requestPreview(image, signal);
        return {
          ...this.#replacePhoto(photo, image.name),
          layers: [await client.requestMaskLayer(photo, mask, "", signal)],
          reference: reference ? { ...(await client.requestPreview(reference, signal)), isExample: true } : null,
        };
      },
      onIdle: () => this.fill(settings),
    });
  }

  /** `settings` is `{model, lookahead}`. */
  fill(settings) {
    const task = {
      label: "Filling…",
      errorPrefix: "Cannot fill",
      isFill: true,
      run: async (signal) => {
        const { width, height, video } = this.#requirePhoto();
        const result = await client.requestFill(this.state, settings, signal, this.#createProgressHandler(task));
        if (video) return { result: { ...result, settings, layers: this.state.layers } };
        return { photo: { width, height, ...result }, layers: [] };
      },
    };
    this.#enqueueTask(task);
  }

  #createProgressHandler(task) {
    const { label } = task;
    return (progress) => {
      task.label = `${label} ${progress}`;
      this.#options.onChange();
    };
  }

  #requirePhoto() {
    if (this.state.photo) return this.state.photo;
    throw new Error(`nothing is open yet: use “Open a ${this.#options.isVideo ? "video" : "photo"}”`);
  }

  #replacePhoto(photo, name) {
    const original = { ...photo, name };
    const reference = this.state.reference?.isExample ? null : this.state.reference;
    return { original, photo: original, layers: [], result: null, region: null, reference };
  }

  #openFile(file, getChanges, replacesPhoto = false) {
    const { maxFileMegabytes } = this.#options;
    this.#enqueueTask({
      label: `Opening ${file.name}…`,
      errorPrefix: `Cannot open ${file.name}`,
      replacesPhoto,
      run: async (signal) => {
        if (file.size > maxFileMegabytes * 1e6) throw new Error(`the file is over the limit of ${maxFileMegabytes} MB`);
        // A File is read from disk at each use, and the file there may change.
        return getChanges(new Blob([await file.arrayBuffer()]), signal);
      },
    });
  }

  /**
   * Tasks run in order, each on the state that the one before left. Any but a stroke or click cancels a pending fill.
   * `task.run(signal)` returns the changes to the state, and `task.onIdle` follows it if no other task is waiting.
   */
  #enqueueTask(task) {
    if (!task.layer && this.#tasks[0]?.isFill) this.#tasks.shift().controller.abort();
    this.#tasks.push(task);
    this.#runFirstTask();
    this.#finishAction();
  }

  async #runFirstTask() {
    const [task] = this.#tasks;
    if (!task || task.controller) return;
    const { signal } = (task.controller = new AbortController());
    const [{ value: changes, reason: error }] = await Promise.allSettled([task.run(signal)]);
    if (signal.aborted) return;
    this.#tasks.shift();
    if (error) this.error = client.formatError(task.errorPrefix, error);
    else this.#history.push(changes);
    if (!error && !this.activity) task.onIdle?.();
    this.#runFirstTask();
    this.#options.onChange();
  }

  #finishAction() {
    this.error = "";
    this.#options.onChange();
  }
}
