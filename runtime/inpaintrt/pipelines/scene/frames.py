"""Filling whole frames with one fixed-shape graph, which needs no planning on the host."""

from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from inpaintrt.arrays import Array
from inpaintrt.artifacts.metadata import InputShape, read_graph_bytes
from inpaintrt.backends.device_array import DeviceArray, as_device_array, get_caller_stream
from inpaintrt.backends.registry import get_backend, open_session
from inpaintrt.backends.session import InferenceSession
from inpaintrt.errors import InputError
from inpaintrt.pipelines.scene.sessions import SceneSessions

_MAX_CACHED_GRAPHS = 4  # combinations of frame shape and `texture`


class FramePipeline:
    """Runs the model if it is a frame graph, or else frame graphs composed around it. The caller closes `sessions`."""

    def __init__(self, sessions: SceneSessions) -> None:
        self._sessions, self._model = sessions, sessions.model
        self._get_session: Callable[[InputShape, bool], InferenceSession] = (
            self._check_own_session
            if self._model.main.info.frame_size
            else lru_cache(_MAX_CACHED_GRAPHS)(self._compose_session)
        )

    @cached_property
    def fixed_mask(self) -> Array:
        return self._model.main.info.get_fixed_mask()

    def fill(self, rgb: Array, hole_mask: Array) -> Array:
        """Run the model's own frame graph on the host. `rgb` is uint8 [H,W,3], and `hole_mask` is 0 or 255."""
        session = self._check_own_session(InputShape(1, *hole_mask.shape), True)
        if session.info.fixed_mask and (hole_mask > self.fixed_mask).any():
            raise InputError(f"{self._model.name} was exported for another mask: pass that one, or export it again")
        return session(image=rgb[None], mask=hole_mask[None, ..., None])["output"][0]

    def fill_on_device(self, image: Any, mask: Any, texture: bool) -> DeviceArray:
        """Enqueue the fill of CUDA arrays on the caller's stream, with no copy to the host.

        Raises:
            InputError: An array's shape, dtype or device is unsupported, or the backend runs on the CPU.
        """
        stream = get_caller_stream(image)
        frames = as_device_array(image, stream)
        if frames.dtype != np.uint8 or frames.ndim not in (3, 4) or frames.shape[-1] != 3 or not frames.nbytes:
            raise InputError(
                f"an image on the GPU must be uint8 RGB, [H,W,3] or [N,H,W,3], not {frames.dtype} {list(frames.shape)}"
            )
        shape = InputShape(*(1, *frames.shape[:-1])[-3:])
        inputs = {"image": frames.reshape((*shape, 3))}
        if not self._model.main.info.fixed_mask:
            masks, size = as_device_array(mask, stream), frames.shape[:-1]
            if masks.dtype not in (np.uint8, np.bool_) or masks.shape not in (size, (*size, 1)):
                raise InputError(
                    f"a mask on the GPU must be uint8 or bool {list(size)}, non-zero in the hole, "
                    f"not {masks.dtype} {list(masks.shape)}"
                )
            inputs["mask"] = masks.view(np.uint8).reshape((*shape, 1))
        elif mask is not None:
            raise InputError(f"{self._model.name} has a fixed mask, so on the GPU `mask` must be None")
        self._model.main.check_runs_on_device()
        return self._get_session(shape, texture).run_on_device(inputs, stream)["output"].reshape(frames.shape)

    def close(self) -> None:
        self._get_session = self._check_own_session  # dropped sessions free their memory

    def _check_own_session(self, shape: InputShape, texture: bool) -> InferenceSession:
        session, path = self._model.main, self._model.name
        session.check_open()
        if shape != session.max_shape:
            raise InputError(
                f"the image is {shape}, but {path} is a frame graph for {session.max_shape}: "
                "use a model that was exported without --frame"
            )
        if not texture and session.info.has_detail:
            raise InputError(f"`texture=False` cannot change {path}: export it with --no-texture")
        return session

    def _compose_session(self, shape: InputShape, texture: bool) -> InferenceSession:
        model = self._model
        if open_variant := get_backend(model.backend).open_variant:
            return open_variant(model.main, shape, texture)
        if self._sessions.is_engine:
            raise InputError(
                f"{model.name} takes crops, and frames on the GPU need a frame graph: name its ONNX file, "
                f"or build the engine from inpaintrt export --frame {shape.width}x{shape.height}"
            )
        from inpaintrt.artifacts.composition import compose_frame_graph

        crop = (None if texture else self._sessions.smooth_graph) or model.sources["scene"]
        graph = compose_frame_graph(read_graph_bytes(crop), shape, None, texture)
        return open_session(graph, model.backend, model.memory)
