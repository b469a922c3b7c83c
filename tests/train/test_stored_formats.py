"""Runs in format version 1, stopped at step 6 by commit 713bd1f.

expected.safetensors holds that commit's output for `run_network`, and its weights after resuming to step 10.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from inpaintrt import Inpainter
from inpaintrt.errors import DamagedArtifactError, InputError
from inpaintrt_train.checkpoint import SHIPPED_DIRECTORY, find_checkpoint, load_checkpoint, save_checkpoint
from tests.helpers import assert_cli_error, assert_cli_success, make_box_mask

STORED_DIRECTORY = Path(__file__).with_name("stored") / "713bd1f"
RUN_NAMES = ("scene-edge", "scene-paper", "face-edge", "face-paper")


@torch.no_grad()
def run_network(network, kind):
    generator = torch.Generator().manual_seed(0)
    image, known = torch.rand(1, 3, 32, 32, generator=generator) * 2 - 1, torch.ones(1, 1, 32, 32)
    known[..., 8:20, 10:26] = 0
    if kind == "scene":
        return network(image, known).image
    landmarks = torch.rand(1, 68, 2, generator=generator) * 1.4 - 0.7
    return network(image, known, landmarks, network.encode(image.flip(3), landmarks * 0.9))[0]


def flatten_parameters(network, tensors, prefix=""):
    return torch.cat([tensors[prefix + name].flatten() for name, _ in network.named_parameters()])


@pytest.mark.parametrize("name", RUN_NAMES)
def test_a_version_1_checkpoint_gives_the_same_output(name):
    output = run_network(load_checkpoint(STORED_DIRECTORY / name), name.partition("-")[0])
    torch.testing.assert_close(output, load_file(STORED_DIRECTORY / name / "expected.safetensors")["output"])


@pytest.mark.parametrize("preset", ["edge", "paper"])
def test_a_checkpoint_with_one_kernel_fills_any_size(preset, photo, tmp_path):
    network = load_checkpoint(path := STORED_DIRECTORY / f"scene-{preset}/generator.safetensors")
    if preset == "paper":  # the stored one has two
        config = network.config.model_copy(update={"kernels": (3,), "texture_widths": (4,), "structure_widths": (2,)})
        save_checkpoint(network := type(network)(config), path := tmp_path / "shallow.safetensors")
    assert network.config.kernels == (3,)
    with Inpainter(path) as inpaint:
        for image in (photo[:72, :88], photo[:37, :50]):
            mask = make_box_mask(image)
            is_changed = np.any(inpaint(image, mask, texture=False) != image, 2)
            assert is_changed[mask > 0].mean() > 0.9 and not is_changed[mask == 0].any()


@pytest.mark.parametrize("name", RUN_NAMES)
def test_a_version_1_run_resumes_to_the_same_weights(name, photos, people, tmp_path):
    kind, preset = name.split("-")
    run = shutil.copytree(STORED_DIRECTORY / name, tmp_path / "run")
    data = [photos] if kind == "scene" else [people, "--landmarks", STORED_DIRECTORY / "landmarks.csv"]
    options = ("--preset", preset, "--out", run, "--steps", 10, "--precision", "no")
    assert "resumed at step 6" in assert_cli_success("train", kind, "--data", *data, *options).err

    network = load_checkpoint(run)
    before = flatten_parameters(network, load_file(STORED_DIRECTORY / name / "generator.safetensors"))
    expected = flatten_parameters(network, load_file(run / "expected.safetensors"), "resumed.")
    actual = flatten_parameters(network, network.state_dict())
    assert (actual - expected).norm() < 0.05 * (expected - before).norm()
    state = torch.load(run / "state.pt")
    assert state["format_version"] == 2
    assert state["optimizer"]["param_groups"][-1]["lr"] == state["settings"]["discriminator_learning_rate"]


@pytest.mark.parametrize(
    ("changes", "error_type", "cause"),
    [
        ({"format_version": "3"}, InputError, "format version 3, and this release reads up to 2: upgrade"),
        ({"config": "{"}, DamagedArtifactError, "not valid checkpoint data"),
        ({"kind": "face"}, DamagedArtifactError, "do not fit its config"),
    ],
)
def test_a_later_or_inconsistent_checkpoint_is_rejected(tmp_path, changes, error_type, cause):
    source = STORED_DIRECTORY / "scene-edge/generator.safetensors"
    with safe_open(source, "pt") as file:
        save_file(load_file(source), tmp_path / "changed.safetensors", file.metadata() | changes)
    with pytest.raises(error_type, match=cause):
        load_checkpoint(tmp_path / "changed.safetensors")


def test_a_later_run_is_rejected(photos, tmp_path):
    torch.save({"format_version": 3}, tmp_path / "state.pt")
    assert_cli_error("format version 3, .*: upgrade", "train", "scene", "--data", photos, "--out", tmp_path)


def test_a_kind_names_its_default_checkpoint_but_a_path_never_does(tmp_path, monkeypatch):
    assert find_checkpoint("scene-edge") == SHIPPED_DIRECTORY / "scene-edge.safetensors"
    assert find_checkpoint("face").stem.startswith("face-")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=r"no checkpoint at scene: .*scene-edge"):
        find_checkpoint(Path("scene"))
