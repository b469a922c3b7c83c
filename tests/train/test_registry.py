import json
from dataclasses import replace

import pytest

from inpaintrt_train.registry import get_architecture, register_architecture
from tests.helpers import assert_cli_error, assert_cli_success
from tests.train.helpers import format_settings


@pytest.mark.parametrize("field", ["name", "network_type", "presets"])
def test_a_conflicting_architecture_is_rejected(field):
    existing = get_architecture("scene-compact")
    unique = {"name": "other", "network_type": object, "presets": {"other": None}}
    with pytest.raises(ValueError, match="scene-compact"):
        register_architecture(replace(existing, **unique | {field: getattr(existing, field)}))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["video"], "'video' is not one of detector, face, landmarks, scene, text"),
        (["landmarks", "--preset", "base"], "the landmarks network has edge, paper"),
        (["scene", "--preset", "base", "--ablation", "no-fusion"], "scene-attention has none"),
        (["scene", "--landmarks", "points.csv"], "--landmarks is for train detector or face or landmarks"),
        (["scene", "--set", "rate=1"], "use NAME=VALUE with one of"),
        (["scene", "--set", "weights.style=1"], "loss_weights.style"),
        (["scene", "--set", "loss_weights.unknown=1"], "use NAME=VALUE"),
    ],
)
def test_invalid_training_options_name_the_valid_ones(tmp_path, arguments, cause):
    assert_cli_error(cause, "train", *arguments, "--data", tmp_path, "--out", tmp_path / "run")


def test_init_selects_the_architecture_and_preset_of_its_checkpoint(photos, tmp_path):
    train = ("train", "scene", "--data", photos, "--steps", 0, *format_settings(size=32, discriminator_width=2))
    assert_cli_success(
        *train, "--out", tmp_path / "first", "--preset", "base", *format_settings(depth=1, widths=[8, 8, 16, 64])
    )
    assert_cli_success(*train, "--out", tmp_path / "second", "--init", tmp_path / "first")
    first, second = (json.loads((tmp_path / run / "settings.json").read_text()) for run in ("first", "second"))
    fine_tuning = {"learning_rate": first["learning_rate"] / 10, "freeze_batch_norm": True, "adversarial_warmup": 1.0}
    assert second == first | fine_tuning
    assert_cli_error("preset=base, not edge", *train, "--out", tmp_path / "first", "--preset", "edge")
