"""A Triton model repository."""

from pathlib import Path

from inpaintrt.artifacts.engines import get_sidecar_path, serialize_sidecar
from inpaintrt.packaging.manifest import Files
from inpaintrt.packaging.models import PackagedModel, format_size

_MODEL_DIRECTORY = "models/inpaint"
_MAX_BATCH_SIZE = 4  # of an ONNX graph, whose memory grows with the batch
_MAX_SEQUENCE_COUNT = 8  # videos in progress on each instance; another waits for one to end
_SEQUENCE_TIMEOUT_SECONDS = 60  # without a frame, after which a video's state is dropped
_DISABLE_TF32 = """\
# On a GPU, an FP32 graph needs full precision. Never set this for an FP16 graph: it deselects every tensor core.
optimization {
  execution_accelerators {
    gpu_execution_accelerator { name: "cuda" parameters { key: "use_tf32" value: "0" } }
  }
}"""
_HEURISTIC_SEARCH = """\
# 1 is cuDNN's heuristic. The default is an exhaustive search, which takes seconds for each new size.
parameters { key: "cudnn_conv_algo_search" value { string_value: "1" } }"""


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
    info, (min_shape, max_shape) = model.info, model.shape_range
    dims = [low if low == high else -1 for low, high in zip(min_shape, max_shape, strict=True)]
    max_batch_size = 0  # without batching, `dims` includes the batch axis
    if max_shape.batch > 1:
        max_batch_size, dims = max_shape.batch if model.engine else min(max_shape.batch, _MAX_BATCH_SIZE), dims[1:]
    shapes = {name: shape if info.frame_size else [*dims, shape[-1]] for name, (_, shape) in info.inputs.items()}
    lines = [
        f'backend: "{"tensorrt" if model.engine else "onnxruntime"}"',
        f'default_model_filename: "{file_name}"',
        f"max_batch_size: {max_batch_size}",
        *(
            f'input {{ name: "{name}" data_type: TYPE_UINT8 dims: {shape} }}'
            for name, shape in shapes.items()
            if name != "state"
        ),
        f'output {{ name: "output" data_type: TYPE_UINT8 dims: {shapes["image"]} }}',
        *([_format_sequence_batching(*info.inputs["state"])] if info.is_stream else []),
        *(["dynamic_batching {}"] if max_batch_size else []),
        *([_DISABLE_TF32] if not model.engine and info.precision == "fp32" else []),
        *([] if model.engine else [_HEURISTIC_SEARCH]),
        "# For clients, as WIDTHxHEIGHT. The server does not read these.",
        *(
            f'parameters {{ key: "{key}" value {{ string_value: "{format_size(shape)}" }} }}'
            for key, shape in {"min_size": min_shape, "max_size": max_shape}.items()
        ),
    ]
    return "\n".join(lines) + "\n"


def _format_sequence_batching(dtype: str, shape: list[int | str]) -> str:
    """Without batching, the default `direct` strategy would serve one video at a time."""
    tensor = f"data_type: {dtype.replace('float', 'TYPE_FP')} dims: {shape}"
    return f"""\
sequence_batching {{
  max_sequence_idle_microseconds: {_SEQUENCE_TIMEOUT_SECONDS * 10**6}
  oldest {{ max_candidate_sequences: {_MAX_SEQUENCE_COUNT} }}
  state {{
    input_name: "state" output_name: "next_state" {tensor}
    initial_state {{ name: "zeros" {tensor} zero_data: true }}
  }}
}}"""
