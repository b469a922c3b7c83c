// Canvas drawing, in the photo's pixel coordinates. layers.py rasterises the same layers at full resolution.

const MASK_COLOR = "#ff0080";
const LANDMARK_COLOR = "#00ff00";
const EXCLUDE_COLOR = "#000000";
const OVERLAY_SIDE = 1280;

/** Clear `canvas`, and return a context whose units are the pixels of `photo`. */
function resetOverlay(canvas, photo) {
  const scale = OVERLAY_SIDE / Math.max(photo.width, photo.height);
  canvas.width = Math.ceil(photo.width * scale);
  canvas.height = Math.ceil(photo.height * scale);
  const context = canvas.getContext("2d");
  context.scale(canvas.width / photo.width, canvas.height / photo.height);
  return context;
}

export function drawPreview(canvas, { preview }) {
  canvas.width = preview.width;
  canvas.height = preview.height;
  canvas.getContext("2d").drawImage(preview, 0, 0);
}

export function drawLayers(canvas, photo, layers) {
  const context = resetOverlay(canvas, photo);
  context.lineCap = context.lineJoin = "round";
  for (const layer of layers.filter(({ type }) => type)) {
    const isErasing = ["eraser", "subtraction"].includes(layer.type);
    context.globalCompositeOperation = isErasing ? "destination-out" : "source-over";
    if (layer.preview) {
      context.drawImage(layer.preview, 0, 0, photo.width, photo.height);
      continue;
    }
    context.beginPath(); // browsers differ on the caps of a zero-length line, so the first point is a disc
    context.arc(...layer.points[0], layer.width / 2, 0, 2 * Math.PI);
    context.fill();
    context.beginPath();
    for (const point of layer.points) context.lineTo(...point);
    context.lineWidth = layer.width;
    context.stroke();
  }
  context.globalCompositeOperation = "source-in";
  context.fillStyle = MASK_COLOR;
  context.fillRect(0, 0, photo.width, photo.height);
}

/**
 * Draw the prompts of `layers`: each point as a disc with a plus or a minus sign, and each box as an outline.
 * What lies outside `region`, if there is one, is dimmed.
 */
export function drawPrompts(canvas, photo, layers, region) {
  const context = resetOverlay(canvas, photo);
  const unit = photo.width / (canvas.clientWidth || canvas.width); // one CSS pixel
  if (region) {
    context.fillStyle = "#00000060";
    context.fillRect(0, 0, photo.width, photo.height);
    context.clearRect(region[0], region[1], region[2] - region[0], region[3] - region[1]);
  }
  Object.assign(context, { lineWidth: 1.5 * unit, strokeStyle: "#ffffff" });
  for (const { kind, coordinates } of layers.flatMap(({ prompt }) => prompt ?? [])) {
    const [x, y, right, bottom] = coordinates;
    context.beginPath();
    if (kind === "box") {
      context.rect(x, y, right - x, bottom - y);
    } else {
      context.fillStyle = kind === "point" ? MASK_COLOR : EXCLUDE_COLOR;
      context.arc(x, y, 6 * unit, 0, 2 * Math.PI);
      context.fill();
      context.rect(x - 3 * unit, y, 6 * unit, 0);
      if (kind === "point") context.rect(x, y - 3 * unit, 0, 6 * unit);
    }
    context.stroke();
  }
}

export function drawLandmarks(canvas, photo, landmarks) {
  const context = resetOverlay(canvas, photo);
  context.fillStyle = LANDMARK_COLOR;
  for (const [x, y] of landmarks) {
    context.beginPath();
    context.arc(x + 0.5, y + 0.5, Math.max(photo.width, photo.height) / 400, 0, 2 * Math.PI);
    context.fill();
  }
}
