import numpy as np
import pytest
import torch
from skimage import feature
from torch.nn import functional as F

from inpaintrt import samples
from inpaintrt.arrays import crop_center_square
from inpaintrt.io.decode import read_rgb
from inpaintrt_train.data.masks import generate_hole
from inpaintrt_train.layers.canny import Canny, to_gray
from inpaintrt_train.layers.discriminators import PatchDiscriminator
from inpaintrt_train.layers.partial import PartialDown, PartialUp, compute_decoder_coverages, compute_encoder_coverages
from inpaintrt_train.layers.topology import LandmarkWarp
from inpaintrt_train.network import from_uint8
from inpaintrt_train.registry import list_presets
from tests.export.synthetic_weights import create_synthetic_network


def create_network(kind, preset):
    spec = list_presets(kind)[preset]
    return spec.network_type(spec.presets[preset].network_config)


def compute_reference_partial_conv(x, mask, weight, stride):
    """Liu et al., eq. 1 and 2, window by window, with a mask for every channel."""
    windows, masks = (F.unfold(t, weight.shape[2], padding=weight.shape[2] // 2, stride=stride) for t in (x, mask))
    count = masks.sum(1, keepdim=True)
    prediction = torch.where(count > 0, weight.flatten(1) @ (windows * masks) * masks.shape[1] / count, 0)
    return (t.unflatten(2, (x.shape[2] // stride, -1)) for t in (prediction, (count > 0).float()))


@torch.no_grad()
def test_partial_convolutions_match_their_definition():
    torch.manual_seed(0)
    x, known = torch.randn(2, 3, 32, 32), (torch.rand(2, 1, 32, 32) > 0.5).float()
    known[:, :, 4:24, 6:28] = 0
    down, up, coverages = PartialDown(3, 5, 5, False), PartialUp(5, 3, 4), compute_encoder_coverages(known, [5])
    up.norm = torch.nn.Identity()

    low, updated = compute_reference_partial_conv(x, known.expand_as(x), down.conv.weight, 2)
    assert not updated.all()
    torch.testing.assert_close(down(x, coverages[0]), low.relu())
    low = low + 1
    joined, mask = (
        torch.cat([F.interpolate(a, scale_factor=2), b], 1)
        for a, b in ((low, x), (updated.expand_as(low), known.expand_as(x)))
    )
    expected, _ = compute_reference_partial_conv(joined, mask, up.join.conv.weight, 1)
    torch.testing.assert_close(up(low, x, compute_decoder_coverages(coverages)[0]), F.leaky_relu(expected, 0.2))


@pytest.mark.parametrize("name", samples.SCENES)
@pytest.mark.parametrize("masked", [False, True])
def test_canny_agrees_with_scikit_image(name, masked):
    gray = to_gray(from_uint8(torch.tensor(crop_center_square(read_rgb(samples.SCENES[name][0]), 256))[None]))
    known = 1 - generate_hole(np.random.default_rng(0), 256, 0.2, 0.4) * masked
    actual = Canny()(gray, torch.tensor(known).float()[None, None])[0, 0].numpy() > 0
    expected = feature.canny(gray[0, 0].numpy() / 2 + 0.5, 2, mask=known > 0)
    assert (actual & expected).sum() / actual.sum() > 0.99
    assert (actual & expected).sum() / expected.sum() > 0.88  # hysteresis is bounded


@pytest.mark.parametrize(("height", "width"), [(64, 96), (75, 50)])
def test_the_exported_form_of_canny_finds_the_same_edges(monkeypatch, photo, height, width):
    gray = to_gray(from_uint8(torch.tensor(np.stack([photo[:height, :width], photo[-height:, -width:]]))))
    known = torch.ones_like(gray)
    known[0, :, 20:40, 10:30] = 0
    expected = Canny()(gray, known)
    monkeypatch.setattr(torch.compiler, "is_exporting", lambda: True)
    assert expected.any() and torch.equal(Canny()(gray, known), expected)


def test_a_hole_boundary_is_not_an_edge():
    known = torch.ones(1, 1, 64, 64)
    known[..., 20:40, 20:40] = 0
    assert not Canny()(known * 1.9 - 1, known).any()


def test_paper_sizes():
    with torch.device("meta"):
        assert sum(weight.numel() for weight in create_network("scene", "paper").parameters()) == pytest.approx(
            52e6, rel=0.02
        )
    assert create_network("face", "paper").identity_encoder(torch.zeros(1, 3, 256, 256)).shape == (1, 512)
    assert PatchDiscriminator(3, 4)(torch.zeros(1, 3, 256, 256))[-1].shape == (1, 1, 30, 30)


@torch.no_grad()
@pytest.mark.parametrize("preset", ["edge", "base", "paper"])
def test_the_network_never_sees_the_hole(preset):
    network = create_synthetic_network("scene", preset)
    image, known = (
        torch.rand(1, 3, 128, 128),
        1 - torch.tensor(generate_hole(np.random.default_rng(0), 128)).float()[None, None],
    )
    fill = network(image, known).image
    assert torch.equal(network(image * known - (1 - known), known).image, fill)
    assert ((network(image - known, known).image - fill) * (1 - known)).any()


def test_the_warp_recovers_an_affine_transform():
    torch.manual_seed(0)
    points, linear, warp = torch.rand(1, 68, 2) - 0.5, torch.tensor([[0.1, 0.2], [-0.2, 0.05]]), LandmarkWarp()
    offsets = warp(points, points + points @ linear + 0.1)
    torch.testing.assert_close(offsets[0].flatten(1).T, warp.grid @ linear + 0.1, atol=1e-4, rtol=0)
