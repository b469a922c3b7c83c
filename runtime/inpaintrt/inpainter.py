"""Public inference API."""

import logging
import threading
from pathlib import Path
from typing import Any, TypeVar

import cv2
import numpy as np
from PIL import Image

from inpaintrt.arrays import Array
from inpaintrt.backends.device_array import is_device_array
from inpaintrt.backends.registry import Model, open_model
from inpaintrt.errors import InputError
from inpaintrt.io.decode import from_pil
from inpaintrt.io.encode import to_pil
from inpaintrt.io.masks import HoleColor, find_hole
from inpaintrt.pipelines.alpha import fill_alpha
from inpaintrt.pipelines.canvas import Canvas
from inpaintrt.pipelines.face.complete import Reference
from inpaintrt.pipelines.face.pipeline import FacePipeline
from inpaintrt.pipelines.inputs import convert_to_type_of, split_batch_mask, to_array, to_photo_pixels
from inpaintrt.pipelines.scene.tiles import ScenePipeline

log = logging.getLogger("inpaintrt")
ImageT = TypeVar("ImageT")


class Inpainter:
    """Fills holes in photos of any size. One instance may serve many threads.

    Args:
        model: A shipped model's name, a bundle, or an .onnx, .engine or .safetensors file.
        backend: A backend's name, or "auto" for the first that works.
        memory: TensorRT's memory adapter, "cuda-bindings" or "pycuda".
        scene: For a face model, what fills any hole outside the face: a scene model's name or path, or an open scene
            `Inpainter`, which the caller closes.

    Raises:
        BackendUnavailableError: `backend` cannot run on this machine.
        DamagedArtifactError: One of the model's files is corrupt.
        InputError: There is no such model or backend.
    """

    def __init__(
        self,
        model: str | Path = "scene",
        backend: str = "auto",
        *,
        memory: str = "cuda-bindings",
        scene: "str | Path | Inpainter" = "scene",
    ) -> None:
        if isinstance(scene, Inpainter) and scene.task != "scene":
            raise InputError(f"`scene` must be a scene model, not a {scene.task} model")
        self.model = open_model(model, backend, memory)
        if self.task not in ("scene", "face"):
            self.model.close()
            advice = "open it with TextFinder" if self.task == "text" else "name the model's directory"
            raise InputError(f"{model} is only the {self.task} graph, which fills nothing: {advice}")
        self._scene_pipeline = ScenePipeline(self.model) if self.task == "scene" else None
        self._scene_options = (scene, backend, memory)
        self._lock = threading.Lock()

    @property
    def task(self) -> str:
        return self.model.task

    @property
    def backend(self) -> str:
        return self.model.backend

    @property
    def precision(self) -> str:
        return self.model.main.info.precision

    def __call__(
        self,
        image: ImageT,
        mask: Any,
        reference: Any = None,
        *,
        hole: HoleColor | None = None,
        grow: int = 0,
        texture: bool = True,
    ) -> ImageT:
        """Return a new image of the same type and device, with the hole filled and every other pixel unchanged.

        Args:
            image: A PIL image, or an array or tensor of uint8 or uint16: [H,W], [H,W,1 to 4] or a batch [N,H,W,C].
                On a GPU it is uint8 RGB, and the fill is enqueued on the caller's stream.
            mask: White is the hole. A batch takes one for each image, or on the host one [H,W] mask for all.
                On a GPU it is uint8 or bool, of the image's size, and any non-zero value is the hole.
                A graph with a fixed mask takes only that mask, or None.
            reference: For a face model, another photo of the person, or the result of `encode_reference`.
                Without one, the face is completed from its visible part.
            hole: The mask's colour that marks the hole. By default it is inferred.
            grow: The radius in pixels by which to dilate the hole.
            texture: Whether to add texture from the known pixels where the network draws too little.

        Raises:
            InputError: An argument is invalid, the mask is ambiguous, or there is no face to complete.
        """
        if self.task == "scene" and reference is not None:
            raise InputError("a scene model takes no `reference`: use the face model")
        if is_device_array(image):
            if self.task == "face":
                raise InputError("the face model takes no image on the GPU: copy it to the host")
            if hole not in (None, "white") or grow:
                raise InputError("an image on the GPU takes no `hole` or `grow`: copy it to the host")
            return convert_to_type_of(self._get_scene_pipeline().frames.fill_on_device(image, mask, texture), image)

        if mask is None and self.model.main.info.fixed_mask:
            mask, hole = self._get_scene_pipeline().frames.fixed_mask, "white"
        masks = to_array(mask, "the mask")
        if reference is not None and not isinstance(reference, Reference):
            reference = self.encode_reference(reference)
        if isinstance(image, Image.Image):
            photo = from_pil(image)
            return to_pil(self._fill_photo(photo.pixels, masks, reference, hole, grow, texture), photo.metadata)  # type: ignore[return-value]
        pixels = to_array(image, "the image")
        if pixels.ndim != 4:
            return convert_to_type_of(self._fill_photo(pixels, masks, reference, hole, grow, texture), image)
        result = np.empty(pixels.shape, pixels.dtype)
        for index, item_mask in enumerate(split_batch_mask(masks, pixels)):
            result[index] = self._fill_photo(pixels[index], item_mask, reference, hole, grow, texture)
        return convert_to_type_of(result, image)

    def encode_reference(self, photo: Any) -> Reference:
        """Find and encode the face in `photo`, to pass as `reference` to any number of calls.

        Raises:
            InputError: This is a scene model, or `photo` shows no face.
        """
        return self._get_face_pipeline().encode_reference(to_photo_pixels(photo, "the reference"))

    def find_landmarks(self, image: Any, mask: Any) -> Array:
        """Return the 68 (x, y) points, in pixels, of the face under `mask`, or of the largest if it has no hole.

        Raises:
            InputError: This is a scene model, or there is no such face.
        """
        pixels = to_photo_pixels(image, "the image")
        hole_mask = find_hole(to_array(mask, "the mask"), pixels)
        if not cv2.hasNonZero(hole_mask):
            return self._get_face_pipeline().find_landmarks(pixels)
        canvas = Canvas(pixels, hole_mask)
        return self._get_face_pipeline().find_landmarks(canvas.pixels, canvas.unfilled_mask)

    def warm_up(self) -> None:
        """Load all that a call on host arrays may need. On a GPU, this also compiles every shape that it may use."""
        if self.task == "face":
            for session in self.model.graphs.values():
                session.warm_up()
        self._get_scene_pipeline().warm_up()

    def close(self) -> None:
        """Release the models' memory. Leaving a `with` block does this too."""
        self.model.close()
        if self._scene_pipeline:
            self._scene_pipeline.close()

    def __enter__(self) -> "Inpainter":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _fill_photo(
        self, image: Array, mask: Array, reference: Reference | None, hole: HoleColor | None, grow: int, texture: bool
    ) -> Array:
        pixels = to_photo_pixels(image, "the image")
        hole_mask = find_hole(mask, pixels, hole, grow)
        if not cv2.hasNonZero(hole_mask):
            log.warning("the mask marks no hole, so the photo is unchanged")
            return pixels.copy()
        canvas = Canvas(pixels, hole_mask)
        if self.task == "face":
            self._get_face_pipeline().complete(canvas, reference)
        if cv2.hasNonZero(canvas.unfilled_mask[canvas.bounds]):
            self._get_scene_pipeline().fill(canvas, texture)
        fill_alpha(canvas, lambda plane: self._get_scene_pipeline().fill_plane(plane))
        return canvas.pixels

    def _get_face_pipeline(self) -> FacePipeline:
        if self.task != "face":
            raise InputError("a scene model cannot find faces: use the face model")
        return FacePipeline(self.model)

    def _get_scene_pipeline(self) -> ScenePipeline:
        source, backend, memory = self._scene_options
        if isinstance(source, Inpainter):
            return self._scene_pipeline or source._get_scene_pipeline()
        with self._lock:
            if self._scene_pipeline is None:
                self._scene_pipeline = ScenePipeline(_open_scene_model(source, backend, memory))
            return self._scene_pipeline


def _open_scene_model(source: str | Path, backend: str, memory: str) -> Model:
    model = open_model(source, backend, memory)
    if model.task != "scene":
        model.close()
        raise InputError(f"{source} is not a scene model")
    return model
