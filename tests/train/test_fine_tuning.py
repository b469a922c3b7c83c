import json

import pytest
import torch
from safetensors.torch import load_file

from inpaintrt_train.checkpoint import find_checkpoint
from inpaintrt_train.config import adapt_for_fine_tuning
from inpaintrt_train.registry import list_architectures
from inpaintrt_train.task import Task
from tests.helpers import assert_cli_success
from tests.train.helpers import format_settings, read_loss_curves

PRESETS = {f"{spec.kind}-{name}": preset for spec in list_architectures() for name, preset in spec.presets.items()}


@pytest.mark.parametrize("name", PRESETS)
def test_no_preset_starts_a_fine_tune_with_a_loss_from_untrained_modules(name):
    preset = PRESETS[name]
    config = adapt_for_fine_tuning(preset.training_config)
    weights = Task(torch.nn.Identity(), config).get_loss_weights(0.0)
    assert not any(weights.get(loss) for loss in ("adversarial", "feature_adversarial", "branch"))
    assert config.learning_rate <= preset.training_config.learning_rate / 10


def test_a_short_fine_tune_stays_near_its_checkpoint_and_resumes(photos, tmp_path):
    run, initial = tmp_path / "run", load_file(find_checkpoint("scene-edge"))
    command = "train", "scene", "--data", photos, "--out", run, "--precision", "no"
    assert_cli_success(
        *command, "--init", "scene-edge", "--steps", 1, *format_settings(size=64, batch_size=2, discriminator_width=2)
    )
    settings = json.loads((run / "settings.json").read_text())
    assert "lpips" in read_loss_curves(run)

    assert_cli_success(*command, "--steps", 2)
    assert json.loads((run / "settings.json").read_text()) == settings | {"steps": 2}
    changes = [(x - initial[name]).abs().max() for name, x in load_file(run / "generator.safetensors").items()]
    assert 0 < max(changes) < 1e-4


def test_only_a_fine_tune_keeps_the_batch_norm_statistics():
    config = PRESETS["landmarks-edge"].training_config
    for training_config, expected_mean in ((config, 0.1), (adapt_for_fine_tuning(config), 0.0)):
        task = Task(torch.nn.BatchNorm2d(1), training_config).train()
        task.network(torch.ones(2, 1, 2, 2))
        assert task.network.running_mean.item() == pytest.approx(expected_mean)
