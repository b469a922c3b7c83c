"""The graph passes never change a finite result."""

from collections import Counter

import numpy as np
import onnx
import onnx.parser
import onnx_ir as ir
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from inpaintrt_export.importers.loading import load_foreign_model
from inpaintrt_export.passes.graph.pipeline import run_graph_passes
from inpaintrt_export.passes.precision.sensitivity import select_sensitive_nodes
from inpaintrt_export.verification.runner import GraphRunner
from tests.export.partial_unets import FORMS, export_plainly, make_inputs, make_unet


def assert_passes_keep_result(model, inputs):
    """Returns the changes."""
    expected = GraphRunner(model)(inputs)
    changes = run_graph_passes(model)
    onnx.checker.check_model(ir.to_proto(model), full_check=True)
    actual = GraphRunner(model)(inputs)
    assert actual.keys() == expected.keys()
    for name, array in expected.items():
        assert np.isfinite(array).all()
        np.testing.assert_allclose(actual[name], array, atol=1e-4 * np.abs(array).max(), strict=True)
    return changes


@settings(max_examples=20)
@given(
    form=st.sampled_from(sorted(FORMS)),
    layers=st.lists(st.tuples(st.integers(2, 5), st.sampled_from([1, 3, 5])), min_size=1, max_size=2),
    bias=st.booleans(),
    dynamic=st.booleans(),
    mask_channels=st.sampled_from([1, 3]),
    is_mask_soft=st.booleans(),
    mask_upsampling=st.sampled_from(["nearest", "bilinear"]),
    opset=st.sampled_from([11, 13, 20]),
    seed=st.integers(0, 1000),
)
def test_random_networks(
    tmp_path_factory, form, layers, bias, dynamic, mask_channels, is_mask_soft, mask_upsampling, opset, seed
):
    widths, kernels = zip(*layers, strict=True)
    network = make_unet(form, 16, seed, widths=widths, kernels=kernels, bias=bias, mask_upsampling=mask_upsampling)
    path = tmp_path_factory.mktemp("random") / "plain.onnx"
    export_plainly(network, make_inputs(16, 0, mask_channels), path, dynamic=dynamic, opset_version=opset)
    image, mask = make_inputs(24, seed, mask_channels, 2) if dynamic else make_inputs(16, seed, mask_channels)
    mask = mask * torch.rand(mask.shape) ** 2 if is_mask_soft else mask

    model = load_foreign_model(path, path.with_name("unused.onnx"))
    changes = assert_passes_keep_result(model, {"image": image.numpy(), "mask": mask.numpy()})
    assert changes["partial convolutions given a safe division"] == 2 * len(layers)
    assert changes["mask convolutions narrowed to one channel"] == 2 * len(layers)


def parse_graph(body, outputs="float[1,C,H,W] y"):
    """`body` reads `x` of 2 channels, `m` of 1, the random 3x3 filters `w` and the all-ones filters `ones`."""
    constants = (
        "float[4] twice = {1,1,2,2}, int64[4] repeats = {1,2,1,1}, float[2] same = {2,2}, float[2] unequal = {1,3}, "
        "int64[4] sizes = {1,2,12,12}, int64[8] pads = {0,0,1,1,0,0,1,1}, int64[8] shift = {0,1,0,0,0,-1,0,0}, "
        "float[6] by_column = {1,2,3,4,5,6}"
    )
    text = f"g (float[1,2,6,6] x, float[1,1,6,6] m) => ({outputs}) <{constants}> {{ {body} }}"
    proto = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 18]> {text}')
    weights = {"w": np.random.default_rng(0).normal(size=(2, 2, 3, 3)), "ones": np.ones((2, 2, 3, 3))}
    proto.graph.initializer.extend(onnx.numpy_helper.from_array(x.astype("f"), name) for name, x in weights.items())
    return ir.from_proto(proto)


CONV = "Conv<pads=[1,1,1,1]>"
NEAREST = 'Resize<coordinate_transformation_mode="asymmetric", nearest_mode="floor">'
TILED = "t = Tile(m, repeats)"
# The graph, and how many nodes of one operator are left.
EDGE_CASES = {
    "mask through an even norm": (
        f"{TILED} n = BatchNormalization(t, same, same, same, same) y = Mul(x, n)",
        "Tile",
        0,
    ),
    "mask through an uneven norm": (
        f"{TILED} n = BatchNormalization(t, unequal, same, same, same) y = {CONV}(n, w)",
        "Tile",
        1,
    ),
    "mask resized by sizes": (f'{TILED} r = Resize<mode="linear">(t, "", "", sizes) y = {CONV}(r, w)', "Tile", 0),
    "mask padded": (f"{TILED} p = Pad(t, pads) y = Conv(p, ones)", "Tile", 1),
    "channels shifted by a pad": (f"{TILED} p = Pad(t, shift) y = Conv(p, w)", "Tile", 1),
    "equal filters, unequal bias": (f"y = {CONV}(x, ones, unequal)", "Tile", 0),
    "norm after a convolution": (
        f"c = {CONV}(x, w) y = BatchNormalization(c, unequal, same, unequal, same)",
        "BatchNormalization",
        0,
    ),
    "norm after a shared convolution": (
        f"c = {CONV}(x, w) n = BatchNormalization(c, unequal, same, unequal, same) y = Add(n, c)",
        "BatchNormalization",
        1,
    ),
    "norm after a square": (
        f"c = {CONV}(x, w) s = Mul(c, c) y = BatchNormalization(s, unequal, same, unequal, same)",
        "BatchNormalization",
        1,
    ),
    "norm after a transposed convolution": (
        "c = ConvTranspose<strides=[2,2]>(x, w, unequal) y = BatchNormalization(c, unequal, same, unequal, same)",
        "BatchNormalization",
        0,
    ),
    "scale by column": (f"c = {CONV}(x, w) y = Mul(c, by_column)", "Mul", 1),
    "nearest": (f'r = {NEAREST}(x, "", twice) y = {CONV}(r, w, unequal)', "Resize", 0),
    "nearest by sizes": (f'r = Resize(x, "", "", sizes) y = {CONV}(r, w)', "Resize", 0),
    "nearest that shifts": (f'r = Resize<nearest_mode="floor">(x, "", twice) y = {CONV}(r, w)', "Resize", 1),
    "bilinear": (f'r = Resize<mode="linear">(x, "", twice) y = {CONV}(r, w)', "Resize", 1),
    "no padding": (f'r = {NEAREST}(x, "", twice) y = Conv(r, w)', "Resize", 1),
    "dilation": (f'r = {NEAREST}(x, "", twice) y = Conv<pads=[1,1,1,1], dilations=[2,2]>(r, w)', "Resize", 1),
}


@pytest.mark.parametrize("name", EDGE_CASES)
def test_edge_cases(name):
    (body, operator, expected_count), rng = EDGE_CASES[name], np.random.default_rng(0)
    model = parse_graph(body)
    assert_passes_keep_result(model, {"x": rng.random((1, 2, 6, 6), "f"), "m": rng.random((1, 1, 6, 6), "f")})
    assert Counter(node.op_type for node in model.graph)[operator] == expected_count


@given(st.lists(st.sampled_from([0, 1, 2, 1000]), min_size=1, max_size=30))
def test_search_selects_only_the_sensitive_nodes(costs):
    errors = {f"node {index}": cost for index, cost in enumerate(costs)}
    selected = select_sensitive_nodes(list(errors), lambda names: sum(errors[name] for name in names), 100)
    assert sorted(selected) == sorted(name for name, error in errors.items() if error == 1000)
