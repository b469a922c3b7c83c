"""Completing a face from a reference, and pasting it back at the photo's resolution."""

from dataclasses import dataclass

import cv2
import numpy as np

from inpaintrt.arrays import Array, Tensors, get_window_size, resize, to_rgb8
from inpaintrt.backends.session import InferenceSession
from inpaintrt.errors import InputError
from inpaintrt.pipelines.canvas import Canvas
from inpaintrt.pipelines.face.blending import blend_boundary, hide_fringe
from inpaintrt.pipelines.face.color import apply_tone_curve, fit_tone_curve, match_background, match_iris_color
from inpaintrt.pipelines.face.geometry import Frame, extract_crop, get_upright_frame, transform_points
from inpaintrt.pipelines.face.regions import draw_convex_hull, draw_face
from inpaintrt.pipelines.face.synthetic_reference import synthesize_reference

_DETAIL_SIZE = 512  # the reference's detail is kept up to this many pixels across its frame
_OUTLINE_SCALE = 1.12  # the face model also fills this far beyond the landmarks
# Mean absolute difference, in gray levels, up to which a reference's crop is a copy of the photo's.
_MAX_COPY_DIFFERENCE = 2.0


@dataclass(frozen=True)
class Reference:
    """A reference photo, encoded once for any number of fills."""

    inputs: Tensors  # the generator's inputs that depend only on the reference
    detail: Array  # the high frequencies that are lost at the generator's resolution
    checkpoint_sha256: str
    frame: Frame  # of the crop, in the reference photo
    photo_width: int


def _get_detail_side(frame: Frame, size: int) -> int:
    return max(int(min(frame.side, _DETAIL_SIZE)), size)


def encode_reference(pixels: Array, landmarks: Array, encoder: InferenceSession) -> Reference:
    """Encode the face at `landmarks` in `pixels` with the identity `encoder`."""
    size, frame = encoder.info.working_size, get_upright_frame(landmarks)
    crop = extract_crop(pixels, None, frame, size)[0]
    inputs = {
        "identity": encoder(image=crop[None])["code"],
        "reference": crop[None],
        "reference_landmarks": transform_points(landmarks, frame.to_crop(size))[None],
    }
    large = extract_crop(pixels, None, frame, _get_detail_side(frame, size))[0]
    low_frequencies = resize(resize(large, size, size), len(large), len(large), cv2.INTER_CUBIC)
    detail = cv2.subtract(large, low_frequencies, dtype=cv2.CV_32F)
    return Reference(inputs, detail, encoder.info.checkpoint_sha256, frame, pixels.shape[1])


def is_same_photo(reference: Reference, canvas: Canvas) -> bool:
    """Return whether `reference` is the photo of `canvas`, or a rescaled or recompressed copy, by its known pixels."""
    frame, scale = reference.frame, canvas.pixels.shape[1] / reference.photo_width
    scaled_frame = Frame((frame.center + 0.5) * scale - 0.5, frame.side * scale, frame.angle)
    reference_crop = reference.inputs["reference"][0]
    crop, hole_mask = extract_crop(canvas.pixels, canvas.hole, scaled_frame, len(reference_crop))
    known_mask = 1 - hole_mask
    # JPEG subsamples chroma, and the blur removes resampling errors and compression noise.
    residual = cv2.cvtColor(cv2.subtract(crop, reference_crop, mask=known_mask, dtype=cv2.CV_32F), cv2.COLOR_RGB2GRAY)
    difference = cv2.mean(np.abs(cv2.blur(residual, (3, 3))), known_mask)[0]
    return bool(known_mask.any() and difference < _MAX_COPY_DIFFERENCE)


def complete_face(
    canvas: Canvas,
    landmarks: Array,
    reference: Reference | None,
    encoder: InferenceSession,
    generator: InferenceSession,
) -> None:
    """Fill the unfilled pixels of `canvas` on the face at `landmarks`. Without a `reference`, one is synthesized.

    Raises:
        InputError: Another model than that of `generator` encoded `reference`.
    """
    if reference and reference.checkpoint_sha256 != generator.info.checkpoint_sha256:
        raise InputError("this reference was encoded by another model: call encode_reference on this one")
    size, frame = generator.info.working_size, get_upright_frame(landmarks)
    window = frame.window(canvas.unfilled_mask.shape)
    local_frame = Frame(frame.center - [window[1].start, window[0].start], frame.side, frame.angle)
    if not cv2.hasNonZero(canvas.unfilled_mask[window]):
        return  # the hole is on the hair or the ears
    photo = to_rgb8(canvas.pixels[window])
    dilated_mask = hide_fringe(photo, canvas.unfilled_mask[window])
    side = _get_detail_side(frame, size)
    is_synthetic = reference is None
    if reference is None:
        large_crop, large_mask = extract_crop(photo, dilated_mask, local_frame, side)
        unknown_mask = large_mask | local_frame.draw_outside_mask(photo.shape, side)
        large_points = transform_points(landmarks, frame.to_crop(side))
        reference = encode_reference(*synthesize_reference(large_crop, large_mask, unknown_mask, large_points), encoder)

    image, mask = extract_crop(photo, dilated_mask, local_frame, size)
    points = transform_points(landmarks, frame.to_crop(size))
    reference_face = draw_face(reference.inputs["reference_landmarks"][0], mask.shape)
    background = cv2.subtract(1 - mask, draw_face(points, mask.shape, _OUTLINE_SCALE))
    matched = match_background(reference.inputs["reference"][0], reference_face, image, background)
    inputs = reference.inputs | {"reference": matched[None], "landmarks": points[None]}
    outputs = generator(image=image[None], mask=mask[None, ..., None], **inputs)

    face = outputs["output"][0]
    if is_synthetic:
        face = match_iris_color(face, mask | local_frame.draw_outside_mask(photo.shape, size), points)
    face = resize(face, side, side, cv2.INTER_CUBIC)
    if side > size and "borrowed" in outputs:
        face = cv2.add(face, _warp_detail(reference.detail, outputs["borrowed"][0], side), dtype=cv2.CV_8U)
    fill, in_frame = _warp_to_photo(face, local_frame, get_window_size(window))
    fill = blend_boundary(fill, photo, dilated_mask, 1.5 * max(frame.side / size, 1))
    if (tone_curve := fit_tone_curve(image[mask == 0])) is not None:
        fill = apply_tone_curve(fill, tone_curve)
    on_face = draw_face(landmarks + (local_frame.center - frame.center), dilated_mask.shape, _OUTLINE_SCALE)
    canvas.paint(window, fill, on_face & in_frame)


def _warp_detail(detail: Array, view_fields: Array, side: int) -> Array:
    """The reference's finest detail, moved and weighted as the generator did with the coarser."""
    detail = resize(detail, side, side)
    grid = np.dstack(np.meshgrid(*[np.arange(side, dtype=np.float32)] * 2))
    total = np.zeros((side, side, 3), np.float32)
    for offset_x, offset_y, weight in view_fields.reshape(-1, 3, *view_fields.shape[1:]):
        coordinates = grid + resize(np.dstack([offset_x, offset_y]) * (side / 2), side, side)
        moved = cv2.remap(detail, coordinates, None, cv2.INTER_CUBIC)
        cv2.accumulateProduct(moved, resize(cv2.merge([weight] * 3), side, side), total)
    return total


def _warp_to_photo(face: Array, frame: Frame, size: tuple[int, int]) -> tuple[Array, Array]:
    """Return the crop `face` at its `frame` in an image of `size`, and a 0/255 mask of where it lies."""
    matrix, scale = frame.to_photo(len(face)), frame.side / len(face)
    if scale < 0.7:  # a warp does not anti-alias
        face = cv2.GaussianBlur(face, (0, 0), 0.35 / scale)
    corners = transform_points(np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * (len(face) - 1), matrix)
    warped = cv2.warpAffine(face, matrix, size, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    return warped, draw_convex_hull(corners, size[::-1])
