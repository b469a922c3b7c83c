"""Filling whole frames with one fixed-shape graph, which needs no planning on the host."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from inpaintrt.arrays import Array
from inpaintrt.artifacts.metadata import InputShape, read_graph_bytes
from inpaintrt.backends.device_array import DeviceArray, as_device_array, get_caller_stream
from inpaintrt.backends.registry import Model, get_backend, open_session, select_network
from inpaintrt.backends.session import InferenceSession
from inpaintrt.errors import InputError

_MAX_CACHED_GRAPHS = 4  # combinations of frame shape and `texture`


class FramePipeline:
    """Runs `model` if it is a frame graph, or else frame graphs composed from its network. The caller closes it."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._get_session: Callable[[InputShape, bool], InferenceSession] = (
            self._check_own_session
            if model.main.info.frame_size
            else lru_cache(_MAX_CACHED_GRAPHS)(self._compose_session)
        )

    def fill(self, rgb: Array, hole: Array, texture: bool) -> Array:
        """Fill one frame on the host. `rgb` is uint8 [H,W,3], and `hole` is uint8 [H,W]."""
        session = self._get_session(InputShape(1, *hole.shape), texture)
        return session(image=rgb[None], mask=hole[None, ..., None])["output"][0]

    def fill_on_device(self, image: Any, mask: Any, texture: bool) -> DeviceArray:
        """Enqueue the fill of CUDA arrays on the caller's stream, with no copy to the host.

        Raises:
            InputError: An array's shape, dtype or device is unsupported, or the backend runs on the CPU.
        """
        stream = get_caller_stream(image)
        frames, masks = as_device_array(image, stream), as_device_array(mask, stream)
        if frames.dtype != np.uint8 or frames.ndim not in (3, 4) or frames.shape[-1] != 3 or not frames.nbytes:
            raise InputError(
                f"an image on the GPU must be uint8 RGB, [H,W,3] or [N,H,W,3], not {frames.dtype} {list(frames.shape)}"
            )
        if masks.dtype not in (np.uint8, np.bool_) or masks.shape not in (frames.shape[:-1], (*frames.shape[:-1], 1)):
            raise InputError(
                f"a mask on the GPU must be uint8 or bool {list(frames.shape[:-1])}, non-zero in the hole, "
                f"not {masks.dtype} {list(masks.shape)}"
            )
        self._model.main.check_runs_on_device()
        shape = InputShape(*(1, *frames.shape[:-1])[-3:])
        inputs = {"image": frames.reshape((*shape, 3)), "mask": masks.view(np.uint8).reshape((*shape, 1))}
        return self._get_session(shape, texture).run_on_device(inputs, stream)["output"].reshape(frames.shape)

    def close(self) -> None:
        self._get_session = self._check_own_session  # dropped sessions free their memory

    def _check_own_session(self, shape: InputShape, texture: bool) -> InferenceSession:
        session, path = self._model.main, self._model.path
        session.check_open()
        if shape != session.max_shape:
            raise InputError(
                f"the image is {shape}, but {path} is a frame graph for {session.max_shape}: "
                "use a model that was exported without --frame"
            )
        if not texture and "texture" in session.info.stages:
            raise InputError(f"`texture=False` cannot change the frame graph {path}: export it with --no-texture")
        return session

    def _compose_session(self, shape: InputShape, texture: bool) -> InferenceSession:
        model = self._model
        if open_frame_graph := get_backend(model.backend).open_frame_graph:
            return open_frame_graph(model.main, shape, texture)
        if model.path.suffix == ".engine":
            raise InputError(
                f"{model.path} takes crops, and frames on the GPU need a frame graph: name its ONNX file, "
                f"or build the engine from inpaintrt export --frame {shape.width}x{shape.height}"
            )
        from inpaintrt.artifacts.composition import compose_frame_graph

        graph = compose_frame_graph(read_graph_bytes(select_network(model.path)), shape, texture)
        return open_session(graph, model.backend, model.memory)
