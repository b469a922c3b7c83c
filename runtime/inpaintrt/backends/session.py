"""The contract that every backend implements."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from inpaintrt.arrays import Array, Tensors
from inpaintrt.artifacts.metadata import GraphInfo, InputShape
from inpaintrt.backends.shapes import (
    CROP_SHAPES,
    TILE_BATCH_SHAPE,
    ShapeRange,
    get_shape_limits,
    pad_inputs,
    select_padded_shape,
    takes_tile_batches,
)
from inpaintrt.errors import InputError

if TYPE_CHECKING:
    from inpaintrt.backends.device_array import DeviceArray

MAX_CACHED_SHAPES = 16  # for which a GPU backend keeps buffers and a CUDA graph
_MAX_CACHED_SIGNATURES = 256


@dataclass(frozen=True)
class SessionOptions:
    memory: str = "cuda-bindings"  # TensorRT's memory adapter
    axes: Mapping[str, int] = field(default_factory=dict)  # dynamic axes that are pinned to one size


DEFAULT_OPTIONS = SessionOptions()


class InferenceSession(ABC):
    """A loaded graph, which may be called from any thread. A backend implements `_run` and `_release`.

    Args:
        info: The graph's metadata.
        axes: Dynamic axes that are pinned to one size.
    """

    compiles_per_shape = False  # whether the first call with each input shape is slow

    def __init__(self, info: GraphInfo, axes: Mapping[str, int] | None = None) -> None:
        self.info, self.axes = info, dict(axes or {})
        self.shape_ranges: tuple[ShapeRange, ...] = (get_shape_limits(info, self.axes),)
        self._valid_signatures: set[tuple[Any, ...]] = set()
        self._lock = threading.Lock()
        self._is_closed = False

    @property
    def min_shape(self) -> InputShape:
        return self.shape_ranges[0][0]

    @property
    def max_shape(self) -> InputShape:
        """Every shape from `min_shape` to this is accepted. A preferred shape may lie outside that range."""
        return self.shape_ranges[0][1]

    @property
    def preferred_shapes(self) -> tuple[InputShape, ...]:
        """The few shapes that callers should use to avoid compilation. Empty if any shape will do."""
        if not self.compiles_per_shape:
            return ()
        if self.info.fixed_size:
            batch = 2 if self.info.task == "landmarks" else 1  # a face and its mirror image
            return (self.min_shape._replace(batch=batch).clamp(self.min_shape, self.max_shape),)
        shapes = (TILE_BATCH_SHAPE, *CROP_SHAPES) if takes_tile_batches(self.info) else CROP_SHAPES
        accepted = (x if self.accepts_shape(x) else x.clamp(self.min_shape, self.max_shape) for x in shapes)
        return tuple(dict.fromkeys(accepted))

    def accepts_shape(self, shape: InputShape) -> bool:
        return any(shape.is_within(*shape_range) for shape_range in self.shape_ranges)

    def __call__(self, **inputs: Array) -> Tensors:
        """Run the graph on host arrays, and return new host arrays. Undeclared inputs are ignored.

        Raises:
            InputError: An input is missing or has the wrong shape or dtype, or the session is closed.
        """
        arrays = {
            name: np.asarray(array, order="C") if isinstance(array, np.ndarray | np.generic) else array
            for name, array in self._select_inputs(inputs).items()
        }
        with self._lock:
            self.check_open()
            return self._run(arrays)

    def run_before(self, consumer: "InferenceSession", inputs: Tensors) -> dict[str, Any]:
        """As a call, but the outputs are only for a call of `consumer`, so they may stay on the device."""
        return self(**inputs)

    def run_on_device(self, inputs: "Mapping[str, DeviceArray]", stream: int) -> "dict[str, DeviceArray]":
        """Enqueue the graph without a host copy, and return outputs that own their memory.

        The graph runs after the work already on the CUDA stream `stream`, and before any that is added to it later.

        Raises:
            InputError: As for a call on host arrays, or the backend does not run on a GPU.
        """
        self.check_runs_on_device()
        arrays = self._select_inputs(inputs)
        with self._lock:
            self.check_open()
            return self._run_on_device(arrays, stream)

    def run_padded(self, image: Array, mask: Array) -> Tensors:
        """Run a batch padded with hole, to the smallest preferred shape that holds it or else to `min_shape`."""
        shape = select_padded_shape(InputShape(*image.shape[:3]), self.min_shape, self.preferred_shapes)
        return self(**pad_inputs(image, mask, shape))

    def get_default_shape(self) -> InputShape:
        """Return the accepted shape that is nearest to one image of the working size."""
        return InputShape(1, self.info.working_size, self.info.working_size).clamp(self.min_shape, self.max_shape)

    def make_zero_inputs(self, shape: InputShape | None = None) -> Tensors:
        """Return zeros for every input, at `shape` or the default shape."""
        return self.info.make_zero_inputs(shape or self.get_default_shape(), self.axes)

    def warm_up(self) -> None:
        """Do the first-call work now: on a GPU, compile each preferred shape and capture its CUDA graph."""
        for shape in 2 * self.preferred_shapes or (self.get_default_shape(),):
            self(**self.make_zero_inputs(shape))

    def close(self) -> None:
        """Release the session's memory. Results that it returned stay valid."""
        with self._lock:
            if not self._is_closed:
                self._is_closed = True
                self._release()

    def check_runs_on_device(self) -> None:
        """Raise InputError unless this session takes device arrays."""
        if type(self)._run_on_device is InferenceSession._run_on_device:
            raise InputError(
                "the inputs are on a GPU, but this backend runs on the CPU: "
                "copy them to the host, or use the tensorrt, cuda or torch backend on a GPU"
            )

    def check_open(self) -> None:
        """Raise InputError if this session is closed."""
        if self._is_closed:
            raise InputError("the model is closed")

    def _select_inputs(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """Return the declared inputs in declared order. Each combination of shapes and dtypes is validated once."""
        try:
            selected = {name: inputs[name] for name in self.info.inputs}
        except KeyError:
            missing = ", ".join(sorted(self.info.inputs.keys() - inputs.keys()))
            raise InputError(f"the {self.info.task} graph also needs {missing}") from None
        signature = tuple([(array.shape, array.dtype) for array in selected.values()])
        if signature not in self._valid_signatures:
            self._validate_inputs(selected)
            if len(self._valid_signatures) >= _MAX_CACHED_SIGNATURES:
                self._valid_signatures.clear()
            self._valid_signatures.add(signature)
        return selected

    def _infer_axes(self, inputs: Mapping[str, Any]) -> dict[str, int]:
        """Return each dynamic axis's size: the pinned one, or else that in the first input that has the axis."""
        axes = dict(self.axes)
        for name, (_, declared) in self.info.inputs.items():
            for axis, size in zip(declared, inputs[name].shape, strict=False):
                if isinstance(axis, str):
                    axes.setdefault(axis, size)
        return axes

    def _validate_inputs(self, inputs: Mapping[str, Any]) -> None:
        axes = self._infer_axes(inputs)
        for name, (dtype, declared) in self.info.inputs.items():
            actual = inputs[name]
            expected = [axes.get(size, size) if isinstance(size, str) else size for size in declared]
            if list(actual.shape) != expected or actual.dtype != dtype:
                raise InputError(f"{name} is {actual.dtype} {list(actual.shape)}, but {dtype} {expected} is expected")
        shape = self.min_shape.replace_axes(axes)
        if not self.accepts_shape(shape):
            ranges = " or ".join(f"{low} to {high}" for low, high in self.shape_ranges)
            raise InputError(f"{next(iter(inputs))} is {shape}, but this {self.info.task} graph takes {ranges}")

    def _run_on_device(self, inputs: "dict[str, DeviceArray]", stream: int) -> "dict[str, DeviceArray]":
        """Enqueue validated inputs. A backend that runs on a GPU overrides this."""
        raise NotImplementedError

    @abstractmethod
    def _run(self, inputs: Tensors) -> Tensors:
        """Run validated, contiguous inputs. Calls never overlap."""

    @abstractmethod
    def _release(self) -> None:
        """Free all memory. Called once."""
