"""The table of stages: each one's module, and the inputs of its graph."""

from torch import nn

from inpaintrt.artifacts.metadata import GraphInfo
from inpaintrt.artifacts.stages import BLOCK_SIZE
from inpaintrt_export.graphs.blend import BlendStage
from inpaintrt_export.graphs.exportable import ExportableModel, InputSpec, InputSpecs, make_image_spec
from inpaintrt_export.graphs.margin import MarginStage
from inpaintrt_export.graphs.nv12_tiles import PasteNv12Stage, SampleNv12Stage, ToUyvStage
from inpaintrt_export.graphs.operators import ALIGNMENT
from inpaintrt_export.graphs.placement import PlacementStage
from inpaintrt_export.graphs.sampling import GatherStage, SampleStage, ScatterStage
from inpaintrt_export.graphs.texture import TextureStage
from inpaintrt_export.graphs.upscale import PasteStage, UpscaleStage
from inpaintrt_export.graphs.video_stages import VIDEO_STAGES


def _make_float_spec(*shape: int | str) -> InputSpec:
    return "float32", list(shape)


def _make_photo_spec(channel_count: int | str) -> InputSpec:
    return "uint8", ["photo_count", "image_height", "image_width", channel_count]


_WORKING_SIZE, _MAX_SIZE = 256, 1024
_PIXELS, _MASK = make_image_spec(None, 3), make_image_spec(None, 1)
_FINISH_INPUTS = {"image": _PIXELS, "mask": _MASK, "dilated_mask": _MASK, "prediction": _PIXELS}
_PHOTO_INPUTS = {"image": _make_photo_spec(3), "mask": _make_photo_spec(1)}
_MAPS, _BLOCKS = _make_float_spec("N", 2, "map_length"), _make_float_spec("block_count", 4)
_INDICES: InputSpec = "int32", ["pixel_count"]
_PLACEMENT_INPUTS = {
    "mask": _make_photo_spec(1),
    "tiles": _make_float_spec("tile_count"),
    "lines": _make_float_spec("line_count"),
    "samples": _make_float_spec("sample_count", "tile_size"),
    "slots": _make_float_spec("slot_count"),
}
_SAMPLE_INPUTS = _PHOTO_INPUTS | {
    "rows": _make_float_spec("sample_count", "N", "H"),
    "columns": _make_float_spec("sample_count", "N", "W"),
}
_GATHER_INPUTS: InputSpecs = {
    "image": _make_photo_spec(3),
    "indices": ("int32", ["sample_count", "N", "H", "W"]),
    "weights": _make_float_spec("sample_count", "N", "H", "W"),
}
_UPSCALE_INPUTS = {
    "tile": _PIXELS,
    "tile_mask": _MASK,
    "photo": _make_photo_spec("channel_count"),
    "coverage": _make_float_spec("photo_count", "block_rows", "block_columns"),
    "maps": _MAPS,
    "blocks": _BLOCKS,
}
_PASTE_INPUTS: InputSpecs = _PHOTO_INPUTS | {
    "tile": _PIXELS,
    "maps": _MAPS,
    "labels": _make_float_spec("photo_count", "line_count", "line_count"),
    "blocks": _BLOCKS,
    "pixels": ("uint8", [1, "block_count", BLOCK_SIZE**2, 3]),
}
_NV12_INPUTS: InputSpecs = {"image": ("uint8", ["photo_count", "nv12_height", "image_width"])}
_SCATTER_INPUTS = {"image": _make_photo_spec(3), "tile": _PIXELS, "sources": _INDICES, "targets": _INDICES}
STAGES: dict[str, tuple[type[nn.Module], InputSpecs]] = {
    "margin": (MarginStage, {"image": _PIXELS, "mask": _MASK}),
    "blend": (BlendStage, _FINISH_INPUTS),
    "texture": (TextureStage, _FINISH_INPUTS),
    "placement": (PlacementStage, _PLACEMENT_INPUTS),
    "sample": (SampleStage, _SAMPLE_INPUTS),
    "gather": (GatherStage, _GATHER_INPUTS),
    "upscale": (UpscaleStage, _UPSCALE_INPUTS),
    "paste": (PasteStage, _PASTE_INPUTS | {"cell": _make_float_spec("cell_height", "cell_width")}),
    "sample_nv12": (SampleNv12Stage, _SAMPLE_INPUTS | _NV12_INPUTS),
    "to_uyv": (ToUyvStage, {"rgb": _PIXELS}),
    "paste_nv12": (PasteNv12Stage, _PASTE_INPUTS | _NV12_INPUTS | {"smooth": _PASTE_INPUTS["pixels"]}),
    "scatter": (ScatterStage, _SCATTER_INPUTS),
    **VIDEO_STAGES,
}


def load_stage(name: str) -> ExportableModel:
    module_type, inputs = STAGES[name]
    info = GraphInfo(name, inputs, _WORKING_SIZE, _MAX_SIZE, "fp32", "", ALIGNMENT)
    return ExportableModel(module_type().eval(), info)
