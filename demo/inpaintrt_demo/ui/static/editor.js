// <inpaint-editor task="scene|face|video">: renders a Session, and turns input events into calls on it.

import { fetchText } from "./client.js";
import { RegionGesture, SelectionGesture, StrokeGesture } from "./gestures.js";
import { drawLandmarks, drawLayers, drawPreview, drawPrompts } from "./layers.js";
import { Session } from "./session.js";

const [template, stylesheet, configText] = await Promise.all(["editor.html", "editor.css", "config"].map(fetchText));
const config = JSON.parse(configText);

class InpaintEditor extends HTMLElement {
  #session;
  #elements; // by id
  #gesture = null; // the stroke or box being drawn, which enters the session when the pointer is released
  #playerResult = null; // the result that the video player has loaded

  connectedCallback() {
    if (this.shadowRoot) return;
    const task = this.getAttribute("task");
    const root = this.attachShadow({ mode: "open" });
    root.innerHTML = `<style>${stylesheet}</style>${template}`;
    for (const element of root.querySelectorAll("[data-task]")) element.hidden = !element.dataset.task.includes(task);
    this.#elements = Object.fromEntries([...root.querySelectorAll("[id]")].map((element) => [element.id, element]));
    this.#session = new Session({
      isVideo: task === "video",
      maxFileMegabytes: config.maxFileMegabytes,
      onChange: () => this.#renderSession(),
    });
    this.#elements.select.checked = task !== "face" && !config.selectionError;
    this.#elements.brush.checked = !this.#elements.select.checked;
    this.#bindControls(config.tasks[task]);
    this.#bindPointer();
    this.#bindWindow();
    this.#renderSettings();
    this.#renderSession();
  }

  #bindControls({ models, examples }) {
    const elements = this.#elements;
    const session = this.#session;
    elements.model.append(...models.map((name) => new Option(name, name)));
    for (const [name, fileNames] of Object.entries(examples)) {
      const button = Object.assign(document.createElement("button"), { textContent: name });
      button.onclick = () => session.openExample(fileNames, this.#readSettings());
      elements.examples.append(button);
    }
    elements["open-photo"].onclick = () => this.#chooseFile((file) => session.openPhoto(file));
    elements["open-reference"].onclick = () => this.#chooseFile((file) => session.openReference(file));
    elements["open-mask"].onclick = () => this.#chooseFile((file) => session.openMask(file, elements.hole.value));
    elements.fill.onclick = () => session.fill(this.#readSettings());
    elements["find-text"].onclick = elements["find-logo"].onclick = () => session.findOverlay();
    elements["find-video-text"].onclick = () => session.findVideoText(this.#readSettings());
    elements.undo.onclick = () => session.undo();
    elements.redo.onclick = () => session.redo();
    elements.clear.onclick = () => session.update({ layers: [] });
    elements["remove-reference"].onclick = () => session.update({ reference: null });
    elements.download.onclick = () => this.#downloadResult();
    this.shadowRoot.addEventListener("input", () => this.#renderSettings());
    elements.settings.onchange = () => this.#renderSession();
  }

  #readSettings() {
    return { model: this.#elements.model.value, lookahead: this.#elements.lookahead.checked };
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
      this.#gesture = null; // a second finger starts a pinch
      if (event.button !== 0 || !event.isPrimary || !session.canDraw) return this.#renderMask();
      mask.setPointerCapture(event.pointerId);
      const { photo } = session.state;
      if (["brush", "eraser"].includes(tool)) {
        this.#gesture = new StrokeGesture(tool, Math.max(size.valueAsNumber * getScale(), 1));
      } else if (tool === "region") this.#gesture = new RegionGesture(photo, getScale());
      else this.#gesture = new SelectionGesture(event.altKey ? "exclude" : tool, photo, getScale());
      extendGesture(event);
    };
    mask.onpointermove = extendGesture;
    mask.onpointerup = mask.onpointercancel = (event) => {
      if (!event.isPrimary) return;
      const gesture = this.#gesture;
      this.#gesture = null;
      if (!gesture || event.type !== "pointerup") this.#renderMask();
      else if (gesture instanceof RegionGesture) session.update({ region: gesture.region });
      else session.addLayer(gesture.layer);
    };
  }

  /** Keys and drops go to the visible editor. A drop that the page ignored would navigate away from it. */
  #bindWindow() {
    const session = this.#session;
    const addListener = (type, handler) => addEventListener(type, (event) => this.offsetParent && handler(event));
    addEventListener("beforeunload", (event) => this.isConnected && session.hasUnsavedEdits && event.preventDefault());
    addListener("keydown", (event) => {
      const key = event.key.toLowerCase();
      if (!(event.ctrlKey || event.metaKey) || !["y", "z"].includes(key)) return;
      event.preventDefault();
      this.#gesture = null;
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

  #downloadResult() {
    const { original, photo, result } = (this.#session.downloadedState = this.#session.state);
    const output = result ?? photo;
    const suffix = result ? "_filled.mp4" : "_filled.png";
    const download = output === original ? original.name : original.name.replace(/\.[^.]*$/, "") + suffix;
    // An untyped blob would be sniffed, and the browser might change the name's suffix.
    const href = URL.createObjectURL(new Blob([output.file], { type: "application/octet-stream" }));
    Object.assign(document.createElement("a"), { href, download }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60000);
  }

  #renderSession() {
    const elements = this.#elements;
    const { state, activity, error, canUndo, canRedo } = this.#session;
    const { original, photo, layers, reference, result } = state;
    const isFilled = photo !== original;
    const settings = JSON.stringify(this.#readSettings());
    const isStale = result && (result.layers !== layers || JSON.stringify(result.settings) !== settings);
    const hasFinished = this.ariaBusy === "true" && !activity;
    if (!this.#session.canDraw) this.#gesture = null;
    this.ariaBusy = String(Boolean(activity));

    elements.fill.disabled = Boolean(activity);
    elements.undo.disabled = !canUndo;
    elements.redo.disabled = !canRedo;
    elements.clear.disabled = Boolean(activity) || layers.length === 0;
    elements["remove-reference"].disabled = Boolean(activity) || !reference;
    elements.download.disabled = photo?.video ? !result || result.isPreview || isStale : !photo;
    const summary = (!isStale && result?.summary) || photo?.summary || photo?.name;
    elements.status.textContent = activity ? `${activity} Undo cancels.` : (summary ?? "");
    elements.error.textContent = error;

    const visibility = { error, reference, frame: photo, placeholder: !photo, player: result, stale: isStale };
    visibility["text-note"] = layers.some(({ isText }) => isText);
    visibility["comparison-placeholder"] = !isFilled && !result;
    for (const id of ["comparison", "before-label", "after-label"]) visibility[id] = isFilled;
    for (const [id, isVisible] of Object.entries(visibility)) elements[id].hidden = !isVisible;

    for (const [id, image] of Object.entries({ photo, reference, before: original, after: photo })) {
      if (image) drawPreview(elements[id], image);
    }
    if (result !== this.#playerResult) {
      URL.revokeObjectURL(elements.player.src);
      elements.player.src = (this.#playerResult = result) ? URL.createObjectURL(result.file) : "";
    }
    if (photo) {
      this.style.setProperty("--aspect-ratio", photo.width / photo.height);
      drawLandmarks(elements.landmarks, photo, photo.landmarks ?? []);
      this.#renderMask();
    }
    if (hasFinished && !this.#gesture) (error ? elements.error : elements.stage).scrollIntoView({ block: "nearest" });
  }

  #renderMask() {
    const layers = this.#session.visibleLayers.concat(this.#gesture?.layer ?? []);
    drawLayers(this.#elements.mask, this.#session.state.photo, layers);
    const { photo, region } = this.#session.state;
    drawPrompts(this.#elements.prompts, photo, layers, region);
  }

  /** Apply the controls that affect only the display. */
  #renderSettings() {
    const { size, split, landmarks, "show-landmarks": showLandmarks } = this.#elements;
    const radius = size.valueAsNumber / 2;
    const center = Math.ceil(radius) + 2;
    const circle = `<circle cx="${center}" cy="${center}" r="${radius}" fill="none"`;
    const svg = `<svg xmlns="http://www.w3.org/2000/svg" width="${2 * center}" height="${2 * center}">
      ${circle} stroke="black" stroke-width="3"/>${circle} stroke="white"/></svg>`;
    const cursor = `url("data:image/svg+xml,${encodeURIComponent(svg)}") ${center} ${center}`;
    const { select, subtract, region, "selection-error": selectionError } = this.#elements;
    const isSelecting = select.checked || subtract.checked;
    this.style.setProperty("--cursor", isSelecting || region.checked ? "crosshair" : `${cursor}, crosshair`);
    selectionError.textContent = `Not installed: ${config.selectionError}, and restart the demo.`;
    selectionError.hidden = !(isSelecting && config.selectionError);
    this.style.setProperty("--split", `${split.value}%`);
    landmarks.hidden = !showLandmarks.checked;
  }
}

customElements.define("inpaint-editor", InpaintEditor);
