import csv
import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from torch.utils.data import default_collate

from inpaintrt.io.decode import Photo, read_rgb
from inpaintrt.io.encode import write_photo
from inpaintrt_train.architectures.scene.dataset import SceneDataset
from inpaintrt_train.architectures.scene.presets import EDGE
from inpaintrt_train.architectures.scene.task import DualBranchTask
from inpaintrt_train.checkpoint import load_checkpoint
from inpaintrt_train.config import scale_for_gpu
from inpaintrt_train.data.dataset import DataSources
from inpaintrt_train.errors import TrainingDivergedError
from inpaintrt_train.launch import TrainingRequest, run_training
from inpaintrt_train.migrations import rename_setting
from inpaintrt_train.task import Losses
from inpaintrt_train.trainer import Trainer
from tests.helpers import assert_cli_error, assert_cli_success, make_box_mask, make_cli_command, run_cli
from tests.train.helpers import assert_runs_match, format_settings, read_loss_curves

SMALL = format_settings(
    size=32, batch_size=4, texture_widths=[16, 16], structure_widths=[8, 8], kernels=[3], features=12
)
PIXEL_LOSSES_ONLY = [*SMALL, *format_settings(feature_loss_start=1, discriminator_width=2), "--precision", "no"]
ALL_LOSSES = [
    *format_settings(feature_loss_start=0, feature_loss_batch_fraction=1, discriminator_width=2),
    "--precision",
    "no",
]
SMALL_BASE = [
    "--preset",
    "base",
    *format_settings(size=64, batch_size=2, widths=[8, 8, 16, 64], structure_widths=[4, 4, 4], depth=1),
]


@pytest.mark.slow
def test_a_run_lowers_its_loss_skips_bad_photos_and_fine_tunes(photos, tmp_path):
    (photos / "broken.jpg").write_bytes(b"not a photo")
    full_size = [
        *PIXEL_LOSSES_ONLY,
        "--preset",
        "paper",
        *format_settings(kernels=[3, 3], optimizer="muon", learning_rate=2e-3, decay_learning_rate=True),
    ]
    outcome = assert_cli_success(
        "train", "scene", "--data", photos, "--out", tmp_path / "run", "--steps", 80, *full_size
    )
    assert outcome.err.count("broken.jpg") == 1
    assert_cli_success("train", "scene", "--data", photos, "--out", tmp_path / "start", "--steps", 0, *full_size)
    training_config = EDGE.training_config.model_copy(update={"size": 32, "discriminator_width": 2})
    dataset = SceneDataset([photos], None, training_config)
    batch = default_collate([dataset[index] for index in range(32)])
    before, after = (
        DualBranchTask(load_checkpoint(tmp_path / run), training_config)(batch, False).generator
        for run in ("start", "run")
    )
    assert after["reconstruction"] < 0.7 * before["reconstruction"]
    assert list((tmp_path / "run/samples").iterdir())
    assert_cli_success(
        "train", "scene", "--data", photos, "--out", tmp_path / "tuned", "--steps", 0, "--init", tmp_path / "run"
    )
    torch.testing.assert_close(*(load_file(tmp_path / run / "generator.safetensors") for run in ("run", "tuned")))


def test_a_run_of_the_first_release_resumes_with_its_own_settings(photos, tmp_path):
    run = shutil.copytree(Path(__file__).with_name("stored") / "run-1", tmp_path / "run")
    before, weights = json.loads((run / "settings.json").read_text()), load_checkpoint(run).state_dict()
    assert "resumed at step 2" in assert_cli_success("train", "scene", "--data", photos, "--out", run, "--steps", 3).err
    after = json.loads((run / "settings.json").read_text())
    assert before.pop("compact") and after["architecture"] == "scene-compact"
    before["weights"]["grid"] = 0
    expected = {rename_setting(name): value for name, value in before.items()}
    expected |= {"steps": 3, "sample_reuse": 1, "channel_reset_interval": 0}
    assert {name: after[name] for name in expected} == expected
    torch.testing.assert_close(load_checkpoint(run).state_dict(), weights, atol=1e-2, rtol=0)
    assert_cli_error(
        "loss_weights.style=25.0, not 1",
        "train",
        "scene",
        "--data",
        photos,
        "--out",
        run,
        "--set",
        "loss_weights.style=1",
    )
    assert_cli_error("run of the scene network", "train", "face", "--data", photos, "--out", run)


def make_train_arguments(photos, run, steps, save_seconds, network):
    limits = ("--steps", steps, "--save-seconds", save_seconds)
    return "train", "scene", "--data", photos, "--out", run, *limits, *network, *ALL_LOSSES


def assert_resumes_to_the_same_weights(photos, run, steps, network):
    assert 0 < torch.load(run / "state.pt")["step"] < steps
    uninterrupted = run.with_name("uninterrupted")
    for directory in (run, uninterrupted):
        assert_cli_success(*make_train_arguments(photos, directory, steps, 999, network))
    assert read_loss_curves(uninterrupted)["discriminator"][0] > 0
    assert_runs_match(run, uninterrupted, 0)


@pytest.mark.slow
def test_a_killed_run_resumes_to_the_same_weights(photos, tmp_path):
    run, network = tmp_path / "killed", [*SMALL, *format_settings(batch_size=2, channel_reset_interval=6)]
    with subprocess.Popen(make_cli_command(*make_train_arguments(photos, run, 10, 0, network))) as process:
        while len(list(run.glob("samples/0*"))) < 3 and process.poll() is None:
            time.sleep(0.02)
        process.kill()
    assert_resumes_to_the_same_weights(photos, run, 10, network)


def test_an_interrupted_base_run_resumes_to_the_same_weights(photos, tmp_path, monkeypatch):
    run, network = tmp_path / "interrupted", [*SMALL_BASE, *format_settings(downscale_interval=3)]
    run_step = Trainer._run_step

    def interrupt_third_step(trainer, *arguments):
        if trainer.step == 2:
            raise KeyboardInterrupt
        return run_step(trainer, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "_run_step", interrupt_third_step)
        run_cli(*make_train_arguments(photos, run, 5, 0, network))
    assert_resumes_to_the_same_weights(photos, run, 5, network)


@pytest.mark.slow
def test_two_processes_learn_as_one_with_both_batches(photos, tmp_path):
    train = ["train", "scene", "--data", photos, "--steps", 4, *SMALL, *ALL_LOSSES]
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    launcher += ["--nproc-per-node=2", Path(__file__).with_name("checked_shutdown.py")]
    subprocess.run([*launcher, *map(str, train), "--out", tmp_path / "two"], check=True, timeout=300)
    assert_cli_success(*train, "--out", tmp_path / "one", *format_settings(batch_size=8))
    assert len(torch.load(tmp_path / "two/state.pt")["random"]) == 2
    assert read_loss_curves(tmp_path / "two")["discriminator"][0] > 0
    assert_runs_match(tmp_path / "one", tmp_path / "two", 5e-5)


def test_a_loss_without_a_weight_is_an_error(photos, tmp_path, monkeypatch):
    monkeypatch.setattr(DualBranchTask, "forward", lambda *_: Losses({"unlisted": torch.tensor(1.0)}, {}))
    outcome = run_cli("train", "scene", "--data", photos, "--out", tmp_path / "run", *PIXEL_LOSSES_ONLY)
    assert outcome.code == 2 and "loss_weights has no entry for unlisted" in outcome.err


def test_the_face_base_preset_trains_with_all_losses(people, tmp_path):
    small = format_settings(size=32, batch_size=2, sample_reuse=1, widths=[8, 8], identity_widths=[8, 8])
    options = ("--preset", "base", "--steps", 1, *small, *ALL_LOSSES)
    assert_cli_success("train", "face", "--data", people, "--out", tmp_path / "run", *options)
    losses = read_loss_curves(tmp_path / "run")
    assert all(losses[name][0] > 0 for name in ("lpips", "eyes", "feature_adversarial", "feature_discriminator"))


def test_a_non_finite_loss_stops_the_run_and_keeps_the_checkpoint(photos, tmp_path, monkeypatch):
    train = ("train", "scene", "--data", photos, "--out", tmp_path / "run", *PIXEL_LOSSES_ONLY)
    assert_cli_success(*train, "--steps", 2)
    before = (tmp_path / "run/generator.safetensors").read_bytes()
    monkeypatch.setattr(DualBranchTask, "forward", lambda *_: Losses({"branch": torch.tensor(float("nan"))}, {}))
    outcome = run_cli(*train, "--steps", 9)
    assert outcome.code == 2 and "not finite at step 3" in outcome.err
    assert (tmp_path / "run/generator.safetensors").read_bytes() == before
    with pytest.raises(TrainingDivergedError):
        run_training(TrainingRequest("scene", DataSources([photos]), tmp_path / "run", steps=9))
    assert_cli_error("batch_size=4, not 2", *train, *format_settings(batch_size=2))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="this PyTorch finds no GPU")
def test_a_gpu_run_pools_its_samples(photos, tmp_path):
    assert_cli_success(
        "train",
        "scene",
        "--data",
        photos,
        "--out",
        tmp_path / "run",
        "--steps",
        20,
        *format_settings(feature_loss_start=0),
    )
    assert json.loads((tmp_path / "run/settings.json").read_text())["sample_reuse"] == 4
    assert read_loss_curves(tmp_path / "run")["style"][-1] > 0


def test_the_gpu_config_trains_with_all_losses(photos, tmp_path):
    small, large = (scale_for_gpu(EDGE.training_config, gigabytes << 30) for gigabytes in (3, 80))
    assert (small.batch_size, large.batch_size) == (8, 64)
    options = format_settings(
        sample_reuse=large.sample_reuse,
        feature_loss_batch_fraction=large.feature_loss_batch_fraction,
        feature_loss_start=0,
        discriminator_width=2,
    )
    assert_cli_success("train", "scene", "--data", photos, "--out", tmp_path / "run", "--steps", 1, *SMALL, *options)
    assert all(read_loss_curves(tmp_path / "run")[name][0] > 0 for name in large.loss_weights)


@pytest.mark.parametrize("ablation", [None, "single-branch", "no-fusion", "no-attention"])
def test_the_scene_paper_trains_with_all_five_losses(photos, tmp_path, photo, ablation):
    write_photo(Photo(make_box_mask(photo)), tmp_path / "masks/box.png")
    narrow = format_settings(
        size=32,
        batch_size=2,
        texture_widths=[8, 8],
        structure_widths=[8, 8],
        kernels=[7, 5],
        features=8,
        discriminator_width=4,
    )
    options = ["--preset", "paper", "--masks", tmp_path / "masks", *narrow, *["--ablation", ablation] * bool(ablation)]
    assert_cli_success("train", "scene", "--data", photos, "--out", tmp_path / "run", "--steps", 1, *options)
    losses, network = read_loss_curves(tmp_path / "run"), load_checkpoint(tmp_path / "run")
    assert all(
        losses[name][0] > 0
        for name in ("reconstruction", "perceptual", "style", "adversarial", "branch", "discriminator")
    )
    parts = {"single-branch": network.structure, "no-fusion": network.fusion, "no-attention": network.head.attention}
    assert parts[ablation] is None if ablation else None not in parts.values()


@pytest.mark.parametrize("preset", ["edge", "paper"])
def test_faces_train_from_photos_alone(people, tmp_path, preset):
    small = format_settings(
        size=32,
        batch_size=2,
        feature_loss_start=0,
        discriminator_width=4,
        widths=[16] * (2 if preset == "edge" else 3),
        identity=16,
        identity_widths=[8] * (2 if preset == "edge" else 3),
    )
    assert_cli_success(
        "train", "face", "--data", people, "--out", tmp_path / "run", "--steps", 1, "--preset", preset, *small
    )
    losses = read_loss_curves(tmp_path / "run")
    assert all(
        losses[name][0] > 0
        for name in ("discounted", "reconstruction", "perceptual", "adversarial", "matching", "discriminator")
    )


@pytest.mark.parametrize("kind", ["landmarks", "detector"])
def test_the_detector_and_landmark_predictor_learn_from_a_csv(face, people, photos, tmp_path, kind):
    with (tmp_path / "points.csv").open("w", newline="") as file:
        for path in sorted(people.rglob("*.png")):
            photo = read_rgb(path)
            csv.writer(file).writerow([path.relative_to(people), *face.find_landmarks(photo, photo * 0).ravel()])
    options = [
        "--landmarks",
        tmp_path / "points.csv",
        *format_settings(batch_size=4, stem=8, stages=[[2, 16, 1, 2]] * (1 if kind == "detector" else 3)),
        *(["--backgrounds", photos] * (kind == "detector")),
    ]
    assert_cli_success("train", kind, "--data", people, "--out", tmp_path / "run", "--steps", 60, *options)
    total = read_loss_curves(tmp_path / "run")["total"]
    assert total[-1] < 0.9 * total[0]
