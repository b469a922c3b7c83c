// Pointer gestures. Each collects positions in the photo's pixels into `layer`, which ends as one session step.

const MIN_BOX_SIDE = 8; // in CSS pixels; a finger moves a little during a tap

/** A stroke of `type` "brush" or "eraser". */
export class StrokeGesture {
  constructor(type, width) {
    this.layer = { type, width, points: [] };
  }

  addPosition(position) {
    this.layer.points.push(position);
  }
}

/** A click of `kind` "point" or "exclude". Dragging turns a point into a box. `scale` is photo pixels per CSS pixel. */
export class SelectionGesture {
  #kind;
  #photo;
  #scale;
  #start;

  constructor(kind, photo, scale) {
    [this.#kind, this.#photo, this.#scale] = [kind, photo, scale];
  }

  addPosition(position) {
    const limits = [this.#photo.width - 1, this.#photo.height - 1];
    const end = position.map((value, axis) => Math.min(Math.max(Math.floor(value), 0), limits[axis]));
    const start = (this.#start ??= end);
    const low = start.map((value, axis) => Math.min(value, end[axis]));
    const high = start.map((value, axis) => Math.max(value, end[axis]) + 1);
    const minSide = MIN_BOX_SIDE * this.#scale + 1;
    const isBox = this.#kind === "point" && high.every((value, axis) => value - low[axis] > minSide);
    const prompt = isBox ? { kind: "box", coordinates: [...low, ...high] } : { kind: this.#kind, coordinates: start };
    this.layer = { prompt };
  }
}

/** A drag that sets `region`, or a click that clears it. */
export class RegionGesture extends SelectionGesture {
  constructor(photo, scale) {
    super("point", photo, scale);
  }

  get region() {
    return this.layer.prompt.kind === "box" ? this.layer.prompt.coordinates : null;
  }
}
