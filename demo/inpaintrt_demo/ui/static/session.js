// The editor's only state. The screen, each fill and the download all derive from `session.state`.

import { fetchExample, formatError, requestFill, requestMaskLayer, requestPreview, requestSelectionLayer } from "./client.js";
import { History } from "./history.js";

const NO_PHOTO_MESSAGE = "there is no photo yet: use “Open a photo”, or try an example";
const FIRST_SELECTION_LABEL = "Selecting… The first click takes longer, and first use downloads a 156 MB model.";

export class Session {
  // `original` is the photo as opened, `photo` is the latest fill of it, and `layers` is the mask drawn over `photo`.
  // The selection is the first layer, the only one with `prompts`, so strokes correct it whatever their order.
  #history = new History({ original: null, photo: null, layers: [], reference: null });
  #tasks = []; // pending requests, of which the first is running
  #options;
  error = "";

  /** `options` is `{needsReference, maxFileMegabytes, onChange}`. */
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

  /** The selection's prompts, with those whose requests are pending. */
  get prompts() {
    return [...(this.state.layers[0]?.prompts ?? []), ...this.#tasks.flatMap(({ prompt }) => prompt ?? [])];
  }

  /** Whether a prompt may be added: prompts queue behind each other, but not behind a change of the photo. */
  get canSelect() {
    return this.#tasks.every(({ prompt }) => prompt);
  }

  get canUndo() {
    return this.#tasks.length > 0 || this.#history.canUndo;
  }

  get canRedo() {
    return this.#tasks.length === 0 && this.#history.canRedo;
  }

  /** Cancel the pending requests if there are any, and otherwise go back one step. */
  undo() {
    if (this.#tasks.length > 0) this.#cancelTasks(() => true);
    else this.#history.undo();
    this.#finishAction();
  }

  redo() {
    if (this.canRedo) this.#history.redo();
    this.#finishAction();
  }

  setLayers(layers) {
    this.#history.push({ layers });
    this.#finishAction();
  }

  /** Add `prompt` to the selection, as one step. */
  select(prompt) {
    const isFirst = !this.state.layers[0]?.prompts;
    this.#enqueueTask({
      label: isFirst ? FIRST_SELECTION_LABEL : "Selecting…",
      errorPrefix: "Cannot select",
      prompt,
      run: async (signal) => {
        const { photo, layers } = this.state;
        const selection = await requestSelectionLayer(photo, [...(layers[0]?.prompts ?? []), prompt], signal);
        return { layers: [selection, ...layers.filter(({ prompts }) => !prompts)] };
      },
    });
  }

  openPhoto(file) {
    this.#openFile(file, async (blob, signal) => this.#replacePhoto(await requestPreview(blob, signal), file.name));
  }

  openReference(file) {
    this.#openFile(file, async (blob, signal) => ({ reference: await requestPreview(blob, signal) }));
  }

  openMask(file, hole) {
    this.#openFile(file, async (blob, signal) => {
      const { photo, layers } = this.state;
      if (!photo) throw new Error(NO_PHOTO_MESSAGE);
      return { layers: [...layers, await requestMaskLayer(photo, blob, hole, signal)] };
    });
  }

  /** Open an example's photo, mask and optional reference as one step, and fill it as the next. */
  openExample(names, model) {
    this.#enqueueTask({
      label: "Opening the example…",
      errorPrefix: "Cannot open the example",
      run: async (signal) => {
        const [image, mask, reference] = await Promise.all(names.map((name) => fetchExample(name, signal)));
        const photo = await requestPreview(image, signal);
        return {
          ...this.#replacePhoto(photo, image.name),
          layers: [await requestMaskLayer(photo, mask, "", signal)],
          reference: reference ? { ...(await requestPreview(reference, signal)), isExample: true } : null,
        };
      },
      onIdle: () => this.fill(model),
    });
  }

  fill(model) {
    this.#enqueueTask({
      label: "Filling…",
      errorPrefix: "Cannot fill",
      isFill: true,
      run: async (signal) => {
        const { photo, reference } = this.state;
        if (!photo) throw new Error(NO_PHOTO_MESSAGE);
        if (this.#options.needsReference && !reference) {
          throw new Error("a face needs another photo of the same person: use “Open a reference”");
        }
        const result = await requestFill(this.state, model, signal);
        return { photo: { width: photo.width, height: photo.height, ...result }, layers: [] };
      },
    });
  }

  #replacePhoto(photo, name) {
    const original = { ...photo, name };
    const { reference } = this.state;
    return { original, photo: original, layers: [], reference: reference?.isExample ? null : reference };
  }

  #openFile(file, getChanges) {
    const { maxFileMegabytes } = this.#options;
    this.#enqueueTask({
      label: `Opening ${file.name}…`,
      errorPrefix: `Cannot open ${file.name}`,
      run: async (signal) => {
        if (file.size > maxFileMegabytes * 1e6) throw new Error(`the file is over the limit of ${maxFileMegabytes} MB`);
        // A File is read from disk at each use, and the file there may change.
        return getChanges(new Blob([await file.arrayBuffer()]), signal);
      },
    });
  }

  /**
   * Tasks run in order, each on the state that the one before left. Any new task supersedes a pending fill.
   * `task.run(signal)` returns the changes to the state, and `task.onIdle` follows it if no other task is waiting.
   */
  #enqueueTask(task) {
    this.#cancelTasks(({ isFill }) => isFill);
    this.#tasks.push({ ...task, controller: new AbortController() });
    if (this.#tasks.length === 1) this.#runFirstTask();
    this.#finishAction();
  }

  #cancelTasks(predicate) {
    for (const task of this.#tasks.filter(predicate)) task.controller.abort();
    this.#tasks = this.#tasks.filter((task) => !predicate(task));
  }

  async #runFirstTask() {
    const [{ run, controller, errorPrefix, onIdle }] = this.#tasks;
    const [{ value: changes, reason: error }] = await Promise.allSettled([run(controller.signal)]);
    if (controller.signal.aborted) return;
    this.#tasks.shift();
    if (error) this.error = formatError(errorPrefix, error);
    else this.#history.push(changes);
    if (this.#tasks.length > 0) this.#runFirstTask();
    else if (!error) onIdle?.();
    this.#options.onChange();
  }

  #finishAction() {
    this.error = "";
    this.#options.onChange();
  }
}
