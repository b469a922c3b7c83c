"""A Triton model repository."""

from pathlib import Path

from inpaintrt.artifacts.engines import get_sidecar_path, serialize_sidecar
from inpaintrt.packaging.manifest import Files
from inpaintrt.packaging.models import PackagedModel, format_size

_MODEL_DIRECTORY = "models/inpaint"
_MAX_BATCH_SIZE = 4  # of an ONNX graph, whose memory grows with the batch
_DISABLE_TF32 = """\
# On a GPU, the graph's FP32 sections need full precision.
optimization {
  execution_accelerators {
    gpu_execution_accelerator { name: "cuda" parameters { key: "use_tf32" value: "0" } }
  }
}"""


def make_repository(model: PackagedModel) -> tuple[str, Files]:
    """Return the path of the model's file, and the repository's files."""
    name = "model.engine" if model.engine else "model.onnx"
    path = f"{_MODEL_DIRECTORY}/1/{name}"
    files = {path: model.engine.plan if model.engine else model.graph}
    if model.engine:
        files[get_sidecar_path(Path(path)).as_posix()] = serialize_sidecar(model.engine)
    return path, files | {f"{_MODEL_DIRECTORY}/config.pbtxt": _format_config(model, name).encode()}


def _format_config(model: PackagedModel, file_name: str) -> str:
    """The config has no `name`, so that renaming the model's directory renames the model.

    It has no `instance_group` either, which gives one instance on each GPU, or the CPU, and an engine's first profile.
    """
    min_shape, max_shape = model.shape_range
    dims = [low if low == high else -1 for low, high in zip(min_shape, max_shape, strict=True)]
    max_batch_size = 0  # without batching, `dims` includes the batch axis
    if max_shape.batch > 1:
        max_batch_size, dims = max_shape.batch if model.engine else min(max_shape.batch, _MAX_BATCH_SIZE), dims[1:]
    tensors = ("input", "image", 3), ("input", "mask", 1), ("output", "output", 3)
    lines = [
        f'backend: "{"tensorrt" if model.engine else "onnxruntime"}"',
        f'default_model_filename: "{file_name}"',
        f"max_batch_size: {max_batch_size}",
        *(
            f'{kind} {{ name: "{name}" data_type: TYPE_UINT8 dims: {[*dims, channel_count]} }}'
            for kind, name, channel_count in tensors
        ),
        *(["dynamic_batching {}"] if max_batch_size else []),
        *([] if model.engine else [_DISABLE_TF32]),
        "# For clients, as WIDTHxHEIGHT. The server does not read these.",
        *(
            f'parameters {{ key: "{key}" value {{ string_value: "{format_size(shape)}" }} }}'
            for key, shape in {"min_size": min_shape, "max_size": max_shape}.items()
        ),
    ]
    return "\n".join(lines) + "\n"
