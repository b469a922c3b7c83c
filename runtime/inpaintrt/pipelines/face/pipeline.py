"""The face pipeline: detection, landmarks, identity encoding and completion."""

import logging

from inpaintrt.arrays import Array
from inpaintrt.backends.registry import Model
from inpaintrt.pipelines.canvas import Canvas
from inpaintrt.pipelines.face.complete import Reference, complete_face, encode_reference, is_same_photo
from inpaintrt.pipelines.face.finder import FaceFinder

log = logging.getLogger("inpaintrt")


class FacePipeline:
    """Runs the four graphs of a face model. It holds no state of its own, and the caller closes the model."""

    def __init__(self, model: Model) -> None:
        self._finder = FaceFinder(model.graphs)
        self._encoder, self._generator = model.graphs["identity"], model.graphs["generator"]

    def encode_reference(self, pixels: Array) -> Reference:
        """Encode the largest face in `pixels`.

        Raises:
            InputError: `pixels` shows no face.
        """
        return encode_reference(pixels, self._finder.find_largest(pixels, "the reference"), self._encoder)

    def find_landmarks(self, pixels: Array, hole: Array | None = None) -> Array:
        """Return the [68,2] landmarks of the face that `hole` covers most, or of the largest face.

        Args:
            pixels: The photo, zero inside the hole.
            hole: [H,W] uint8, 255 inside the hole.

        Raises:
            InputError: There is no such face.
        """
        if hole is None:
            return self._finder.find_largest(pixels, "the image")
        return self._finder.find_masked(pixels, hole)

    def complete(self, canvas: Canvas, reference: Reference | None) -> None:
        """Fill the unfilled pixels of `canvas` that lie on the masked face. The others stay unfilled.

        Raises:
            InputError: The hole touches no face, or another model encoded `reference`.
        """
        landmarks = self.find_landmarks(canvas.pixels, canvas.unfilled_mask)
        if reference and is_same_photo(reference, canvas):
            log.warning("`reference` is ignored: it is the photo itself, and would restore what the mask covers")
            reference = None
        complete_face(canvas, landmarks, reference, self._encoder, self._generator)
