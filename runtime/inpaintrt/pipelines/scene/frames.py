"""Filling whole frames with one fixed-shape graph, which needs no planning on the host."""

from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any, TypeVar

import numpy as np

from inpaintrt.arrays import Array
from inpaintrt.artifacts.metadata import InputShape, read_graph_bytes
from inpaintrt.backends.device_array import DeviceArray, as_device_array, get_caller_stream
from inpaintrt.backends.registry import get_backend, open_session
from inpaintrt.backends.session import InferenceSession
from inpaintrt.errors import InputError
from inpaintrt.pipelines.scene.sessions import SceneSessions

_MAX_CACHED_GRAPHS = 4  # combinations of frame shape and `texture`
# A stream graph's latest state, which each fill replaces. Its key is "host", or the frames' shape on the GPU.
StreamState = dict[str | InputShape, Any]
_ArrayT = TypeVar("_ArrayT")


def _store_state(outputs: dict[str, _ArrayT], state: StreamState | None, key: str | InputShape) -> _ArrayT:
    """Return the filled frames."""
    if state is not None:
        state.clear()
        state[key] = outputs["next_state"]
    return outputs["output"]


def _make_device_state(session: InferenceSession) -> Any:
    """Return the state after a black frame, from which any other is a cut. It is left on the GPU."""
    return session.run_before(session, session.make_zero_inputs())["next_state"]


class FramePipeline:
    """Runs the model if it is a frame graph, or else frame graphs composed around it. The caller closes `sessions`."""

    def __init__(self, sessions: SceneSessions) -> None:
        self._sessions, self._model = sessions, sessions.model
        self._get_session: Callable[[InputShape, bool, bool], InferenceSession] = (
            self._check_own_session
            if self._model.main.info.frame_size
            else lru_cache(_MAX_CACHED_GRAPHS)(self._compose_session)
        )

    @cached_property
    def fixed_mask(self) -> Array:
        return self._model.main.info.get_fixed_mask()

    def fill(self, rgb: Array, hole_mask: Array, state: StreamState | None = None, texture: bool = True) -> Array:
        """Run the model's own graph on the host. `rgb` is uint8 [H,W,3], and `hole_mask` is 0 or 255."""
        session = self._check_own_session(InputShape(1, *hole_mask.shape), texture, state is not None)
        if session.info.fixed_mask and (hole_mask > self.fixed_mask).any():
            raise InputError(f"{self._model.name} was exported for another mask: pass that one, or export it again")
        inputs = {"image": rgb[None], "mask": hole_mask[None, ..., None]}
        if state is not None:
            inputs["state"] = state["host"] if "host" in state else session.make_zero_inputs()["state"]
        return _store_state(session(**inputs), state, "host")[0]

    def fill_on_device(self, image: Any, mask: Any, texture: bool, state: StreamState | None = None) -> DeviceArray:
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
        session = self._get_session(shape, texture, state is not None)
        if state is not None:
            inputs["state"] = state[shape] if shape in state else _make_device_state(session)
        return _store_state(session.run_on_device(inputs, stream), state, shape).reshape(frames.shape)

    def close(self) -> None:
        self._get_session = self._check_own_session  # dropped sessions free their memory

    def _check_own_session(self, shape: InputShape, texture: bool, video: bool) -> InferenceSession:
        session, path = self._model.main, self._model.name
        session.check_open()
        if session.info.pixel_format != "rgb":
            raise InputError(f"{path} takes NV12 frames, but the library passes RGB: export it without --pixel-format")
        if session.info.is_stream and not video:
            raise InputError(f"{path} is a stream graph: use VideoInpainter, or export it without --video")
        if video and not session.info.is_stream:
            raise InputError(f"{path} has no state for video on the GPU: export it with --video")
        if shape != session.max_shape:
            raise InputError(
                f"the image is {shape}, but {path} is a frame graph for {session.max_shape}: "
                "use a model that was exported without --frame"
            )
        if not texture and session.info.has_detail:
            raise InputError(f"`texture=False` cannot change {path}: export it with --no-texture")
        return session

    def _compose_session(self, shape: InputShape, texture: bool, video: bool) -> InferenceSession:
        model = self._model
        if open_variant := get_backend(model.backend).open_variant:
            if video:
                raise InputError(f"video on the GPU needs an ONNX model, but {model.name} is a checkpoint: export it")
            return open_variant(model.main, shape, texture)
        if self._sessions.is_engine:
            raise InputError(
                f"{model.name} takes crops, and frames on the GPU need a frame graph: name its ONNX file, "
                f"or build the engine from inpaintrt export --frame {shape.width}x{shape.height}{' --video' * video}"
            )
        from inpaintrt.artifacts.composition import compose_frame_graph

        crop = (None if texture else self._sessions.smooth_graph) or model.sources["scene"]
        graph = compose_frame_graph(read_graph_bytes(crop), shape, None, texture, video)
        return open_session(graph, model.backend, model.memory)
