// <inpaint-editor task="scene|face">: renders a Session, and turns input events into calls on it.

import { fetchText } from "./client.js";
import { SelectionGesture, StrokeGesture } from "./gestures.js";
import { drawLandmarks, drawLayers, drawPreview, drawPrompts } from "./layers.js";
import { Session } from "./session.js";

const [template, stylesheet, configText] = await Promise.all(["editor.html", "editor.css", "config"].map(fetchText));
const config = JSON.parse(configText);

class InpaintEditor extends HTMLElement {
  #session;
  #elements; // by id
  #gesture = null; // the stroke or box being drawn, which enters the session when the pointer is released
  #listeners; // removes the listeners on `document`

  connectedCallback() {
    if (!this.shadowRoot) this.#initialize();
    this.#listeners = new AbortController();
    this.#listenToDocument(this.#listeners.signal);
  }

  disconnectedCallback() {
    this.#listeners.abort();
  }

  #initialize() {
    const task = this.getAttribute("task");
    const root = this.attachShadow({ mode: "open" });
    root.innerHTML = `<style>${stylesheet}</style>${template}`;
    for (const element of root.querySelectorAll("[data-task]")) element.hidden = element.dataset.task !== task;
    this.#elements = Object.fromEntries([...root.querySelectorAll("[id]")].map((element) => [element.id, element]));
    this.#session = new Session({
      needsReference: task === "face",
      maxFileMegabytes: config.maxFileMegabytes,
      onChange: () => this.#renderSession(),
    });
    this.#elements.select.checked = task === "scene" && !config.selectionError;
    this.#elements.brush.checked = !this.#elements.select.checked;
    this.#bindControls(config.tasks[task]);
    this.#bindPointer();
    this.#renderSettings();
    this.#renderSession();
  }

  #bindControls({ models, examples }) {
    const elements = this.#elements;
    const session = this.#session;
    elements.model.append(...models.map((name) => new Option(name, name)));
    for (const [name, fileNames] of Object.entries(examples)) {
      const button = Object.assign(document.createElement("button"), { textContent: name });
      button.onclick = () => session.openExample(fileNames, elements.model.value);
      elements.examples.append(button);
    }
    elements["open-photo"].onclick = () => this.#chooseFile((file) => session.openPhoto(file));
    elements["open-reference"].onclick = () => this.#chooseFile((file) => session.openReference(file));
    elements["open-mask"].onclick = () => this.#chooseFile((file) => session.openMask(file, elements.hole.value));
    elements.fill.onclick = () => session.fill(elements.model.value);
    elements.undo.onclick = () => session.undo();
    elements.redo.onclick = () => session.redo();
    elements.clear.onclick = () => session.setLayers([]);
    elements.download.onclick = () => this.#downloadPhoto();
    this.shadowRoot.addEventListener("input", () => this.#renderSettings());
  }

  #bindPointer() {
    const { mask, size } = this.#elements;
    const session = this.#session;
    const getScale = () => session.state.photo.width / mask.getBoundingClientRect().width;
    const extendGesture = (event) => {
      if (!this.#gesture || !event.isPrimary) return;
      const { left, top } = mask.getBoundingClientRect();
      this.#gesture.addPosition([(event.clientX - left) * getScale(), (event.clientY - top) * getScale()]);
      this.#renderMask();
    };
    mask.onpointerdown = (event) => {
      const tool = this.shadowRoot.querySelector("[name=tool]:checked").value;
      const isStroke = ["brush", "eraser"].includes(tool);
      if (event.button !== 0 || !event.isPrimary || (isStroke ? session.activity : !session.canSelect)) return;
      mask.setPointerCapture(event.pointerId);
      this.#gesture = isStroke
        ? new StrokeGesture(tool, Math.max(size.valueAsNumber * getScale(), 1))
        : new SelectionGesture(event.altKey ? "exclude" : tool, session.state.photo, getScale());
      extendGesture(event);
    };
    mask.onpointermove = extendGesture;
    mask.onpointerup = mask.onpointercancel = (event) => {
      if (!event.isPrimary) return;
      const gesture = this.#gesture;
      this.#gesture = null;
      if (event.type === "pointerup") gesture?.commit(session);
      else this.#renderSession();
    };
  }

  /** Keys and drops go to the visible editor. A drop that the page ignored would navigate away from it. */
  #listenToDocument(signal) {
    const session = this.#session;
    const addListener = (type, handler) =>
      document.addEventListener(type, (event) => this.offsetParent && handler(event), { signal });
    addListener("keydown", (event) => {
      const key = event.key.toLowerCase();
      if (!(event.ctrlKey || event.metaKey) || !["y", "z"].includes(key)) return;
      event.preventDefault();
      if (key === "y" || event.shiftKey) session.redo();
      else session.undo();
    });
    addListener("dragover", (event) => {
      event.preventDefault();
      this.toggleAttribute("dragging", true);
    });
    addListener("dragleave", () => this.removeAttribute("dragging"));
    addListener("drop", (event) => {
      event.preventDefault();
      this.removeAttribute("dragging");
      const [file] = event.dataTransfer.files;
      const isOver = (id) => event.composedPath().includes(this.#elements[id]);
      if (!file) return;
      if (isOver("open-reference")) session.openReference(file);
      else if (isOver("open-mask")) session.openMask(file, this.#elements.hole.value);
      else session.openPhoto(file);
    });
  }

  #chooseFile(onFile) {
    const input = this.#elements["file-input"];
    input.value = ""; // choosing the same file again must fire `change`
    input.onchange = () => input.files.length > 0 && onFile(input.files[0]);
    input.click();
  }

  #downloadPhoto() {
    const { original, photo } = this.#session.state;
    const download = photo === original ? original.name : `${original.name.replace(/\.[^.]*$/, "")}_filled.png`;
    // An untyped blob would be sniffed, and the browser might change the name's suffix.
    const href = URL.createObjectURL(new Blob([photo.file], { type: "application/octet-stream" }));
    Object.assign(document.createElement("a"), { href, download }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60000);
  }

  #renderSession() {
    const elements = this.#elements;
    const { state, activity, error, canUndo, canRedo } = this.#session;
    const { original, photo, layers, reference } = state;
    const isFilled = photo !== original;
    const hasFinished = this.ariaBusy === "true" && !activity;
    if (this.#gesture?.photo !== photo) this.#gesture = null; // a box outlasts the response to an earlier click
    this.ariaBusy = String(Boolean(activity));

    elements.fill.disabled = Boolean(activity);
    elements.undo.disabled = !canUndo;
    elements.redo.disabled = !canRedo;
    elements.clear.disabled = Boolean(activity) || layers.length === 0;
    elements.download.disabled = !photo;
    elements.status.textContent = activity ? `${activity} Undo cancels.` : (photo?.summary ?? photo?.name ?? "");
    elements.error.textContent = error;

    const visibility = { error, reference, frame: photo, placeholder: !photo, "comparison-placeholder": !isFilled };
    for (const id of ["comparison", "before-label", "after-label"]) visibility[id] = isFilled;
    for (const [id, isVisible] of Object.entries(visibility)) elements[id].hidden = !isVisible;

    for (const [id, image] of Object.entries({ photo, reference, before: original, after: photo })) {
      if (image) drawPreview(elements[id], image);
    }
    if (photo) {
      this.style.setProperty("--aspect-ratio", photo.width / photo.height);
      drawLandmarks(elements.landmarks, photo, photo.landmarks ?? []);
      this.#renderMask();
    }
    if (hasFinished) (error ? elements.error : elements.stage).scrollIntoView({ block: "nearest" });
  }

  #renderMask() {
    const { photo, layers } = this.#session.state;
    drawLayers(this.#elements.mask, photo, layers.concat(this.#gesture?.layer ?? []));
    drawPrompts(this.#elements.prompts, photo, this.#session.prompts.concat(this.#gesture?.prompt ?? []));
  }

  /** Apply the controls that affect only the display. */
  #renderSettings() {
    const { size, split, landmarks, "show-landmarks": showLandmarks } = this.#elements;
    const radius = size.valueAsNumber / 2;
    const centre = Math.ceil(radius) + 2;
    const circle = `<circle cx="${centre}" cy="${centre}" r="${radius}" fill="none"`;
    const svg = `<svg xmlns="http://www.w3.org/2000/svg" width="${2 * centre}" height="${2 * centre}">
      ${circle} stroke="black" stroke-width="3"/>${circle} stroke="white"/></svg>`;
    const cursor = `url("data:image/svg+xml,${encodeURIComponent(svg)}") ${centre} ${centre}`;
    const { select, subtract, "selection-error": selectionError } = this.#elements;
    const isSelecting = select.checked || subtract.checked;
    this.style.setProperty("--cursor", isSelecting ? "crosshair" : `${cursor}, crosshair`);
    selectionError.textContent = `Not installed: ${config.selectionError}, and restart the demo.`;
    selectionError.hidden = !(isSelecting && config.selectionError);
    this.style.setProperty("--split", `${split.value}%`);
    landmarks.hidden = !showLandmarks.checked;
  }
}

customElements.define("inpaint-editor", InpaintEditor);
