"""Public inference API for video."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from inpaintrt.arrays import Array
from inpaintrt.backends.device_array import is_device_array
from inpaintrt.errors import InputError
from inpaintrt.inpainter import Inpainter
from inpaintrt.io.masks import HoleColor, find_hole
from inpaintrt.pipelines.canvas import Canvas
from inpaintrt.pipelines.inputs import convert_to_type_of, to_array, to_photo_pixels
from inpaintrt.pipelines.video.lookahead import paint_from_later_frames
from inpaintrt.pipelines.video.pipeline import VideoPipeline


class VideoInpainter:
    """Fills holes in the frames of one video, from the background that other frames show. It is not thread-safe.

    Args:
        model: A scene model, as for `Inpainter`, or an open scene `Inpainter`, which the caller closes.
        backend: A backend's name, or "auto" for the first that works.
        memory: TensorRT's memory adapter, "cuda-bindings" or "pycuda".

    Raises:
        InputError: As for `Inpainter`, or `model` is not a scene model.
    """

    def __init__(
        self, model: str | Path | Inpainter = "scene", backend: str = "auto", *, memory: str = "cuda-bindings"
    ) -> None:
        self._owns_inpainter = not isinstance(model, Inpainter)
        self.inpainter = model if isinstance(model, Inpainter) else Inpainter(model, backend, memory=memory)
        if self.inpainter.task != "scene":
            if self._owns_inpainter:
                self.inpainter.close()
            raise InputError(f"for video, `model` must be a scene model, not a {self.inpainter.task} model")
        self._scene = self.inpainter._get_scene_pipeline()
        self.reset()

    def __call__(
        self, frame: Any, mask: Any, *, hole: HoleColor | None = None, grow: int = 0, texture: bool = True
    ) -> Any:
        """Return the next frame as a new array, with the hole filled and every other pixel unchanged.

        Call it once for each frame, in order. The result depends on earlier frames only.

        Args:
            frame: A PIL image, or a host array or tensor of uint8 or uint16: [H,W] or [H,W,1 to 4].
                Or a CUDA array of uint8 RGB, as for `Inpainter`: the result and the state then stay on the GPU.
            mask: White is the hole. It may differ from frame to frame, and may be empty.
                A graph with a fixed mask takes only that mask, or None.
            hole: The mask's colour that marks the hole. By default it is inferred.
            grow: The radius in pixels by which to dilate the hole.
            texture: Whether to sharpen edges and transfer texture in what is synthesised.

        Raises:
            InputError: An argument is invalid, or the mask is ambiguous. The state is then unchanged.
        """
        if not is_device_array(frame):
            return self._pipeline.fill_frame(self._make_canvas(frame, mask, hole, grow), texture)
        if hole not in (None, "white") or grow:
            raise InputError("a frame on the GPU takes no `hole` or `grow`: copy it to the host")
        return convert_to_type_of(self._pipeline.fill_on_device(frame, mask, texture), frame)

    def fill_frames(
        self,
        pairs: Iterable[tuple[Any, Any]],
        *,
        lookahead: int = 0,
        hole: HoleColor | None = None,
        grow: int = 0,
        texture: bool = True,
    ) -> Iterator[Array]:
        """Return an iterator over the filled frames for the (frame, mask) `pairs`, each as for a call.

        With `lookahead`, each frame also uses at least that many later frames, and twice that many are buffered.
        """
        if lookahead < 0:
            raise InputError(f"`lookahead` must be 0 or more frames, not {lookahead}")
        if not lookahead:
            return (self(frame, mask, hole=hole, grow=grow, texture=texture) for frame, mask in pairs)
        if self.inpainter.model.main.info.is_stream:
            raise InputError("a stream graph takes no `lookahead`: use a model that was exported without --video")
        canvases = (self._make_canvas(frame, mask, hole, grow) for frame, mask in pairs)
        painted = paint_from_later_frames(canvases, self._scene.sessions, lookahead)
        return (self._pipeline.fill_frame(canvas, texture) for canvas in painted)

    def reset(self) -> None:
        """Discard the state, as before another video. A scene cut or a change of frame size does this by itself."""
        self._pipeline = VideoPipeline(self._scene)

    def close(self) -> None:
        """Release the state, and the model unless the caller opened it. Leaving a `with` block does this too."""
        self.reset()
        if self._owns_inpainter:
            self.inpainter.close()

    def __enter__(self) -> "VideoInpainter":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _make_canvas(self, frame: Any, mask: Any, hole: HoleColor | None, grow: int) -> Canvas:
        pixels = to_photo_pixels(frame, "the frame")
        if mask is None and self.inpainter.model.main.info.fixed_mask:
            mask = self._scene.frames.fixed_mask
        # The hole is kept beyond this call, and the caller may reuse the mask's buffer.
        return Canvas(pixels, find_hole(to_array(mask, "the mask"), pixels, hole, grow).copy())
