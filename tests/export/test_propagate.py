"""The shipped propagate stage against its PyTorch module."""

from unittest import mock

import numpy as np
import pytest

from inpaintrt import VideoInpainter
from inpaintrt.artifacts.metadata import read_info
from inpaintrt.artifacts.stages import locate_stage
from inpaintrt.backends.onnxruntime import CpuSession
from inpaintrt.backends.registry import open_session
from inpaintrt.backends.tensorrt.builder import build_engine
from inpaintrt.backends.tensorrt.profiles import make_profiles
from inpaintrt_export.graphs.stages import load_stage
from inpaintrt_export.torch_backend import TorchSession
from tests.video import make_logo_mask, render_sample_clip


@pytest.fixture(scope="module")
def recorded_inputs(scene):
    """The stage's inputs over a clip with a pan, a fade, a fringe, a mismatch and a hole that reaches the border."""
    frames = [
        (x * 0.97**i).astype(np.uint8) for i, x in enumerate(render_sample_clip([(2.6 * i, i / 3) for i in range(9)]))
    ]
    frames[0][49:75, 79:115] = (0, 255, 0)
    frames[5][40:62, 70:90] = 128
    masks, video = [make_logo_mask()] * 7 + [make_logo_mask(0, 0, 70)] * 2, VideoInpainter(scene)
    with mock.patch.object(CpuSession, "_run", autospec=True, side_effect=CpuSession._run) as run:
        list(video.fill_frames(zip(frames, masks, strict=True)))
    return [call.args[1] for call in run.call_args_list if "state" in call.args[1]]


@pytest.mark.parametrize("backend", ["cpu", "opencv"])
def test_the_shipped_graph_matches_the_module(recorded_inputs, backend):
    module, graph = TorchSession(load_stage("propagate")), open_session(locate_stage("propagate"), backend)
    assert len(recorded_inputs) == 9
    for inputs in recorded_inputs:
        outputs = graph(**inputs)
        for name, expected in module(**inputs).items():
            assert (~np.isclose(outputs[name], expected, atol=0.05)).mean() < 1e-3, name  # a rounding tie may differ


def test_the_shipped_graph_builds_in_tensorrt_without_warnings():
    pytest.importorskip("tensorrt_rtx")
    path, axes = locate_stage("propagate"), {"N": 1, "image_height": 256, "image_width": 512}
    _, warnings = build_engine(path, make_profiles(read_info(path), axes=axes), None, ["sm86"], axes=axes)
    assert not warnings
