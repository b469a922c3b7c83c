import pytest
import torch
from torch.utils.data import default_collate

from inpaintrt_train.architectures.face.task import compute_eye_error
from inpaintrt_train.config import apply_overrides
from inpaintrt_train.data.dataset import DataSources
from inpaintrt_train.losses.lpips import compute_lpips, load_lpips_weights
from inpaintrt_train.losses.pixel import compute_grid_error
from inpaintrt_train.losses.vgg import load_vgg
from inpaintrt_train.registry import list_presets

SMALL_NETWORKS = {
    "scene-compact": {"texture_widths": [16, 16], "structure_widths": [8, 8], "kernels": [3], "features": 12},
    "scene-attention": {"widths": [8, 8, 16, 64], "structure_widths": [4, 4, 4], "depth": 1},
    "face-compact": {"widths": [16, 16], "identity_widths": [8, 8]},
}


def create_task_and_batch(kind, preset_name, directory):
    spec = list_presets(kind)[preset_name]
    preset = spec.presets[preset_name]
    changes = {"size": 32, "discriminator_width": 4} | SMALL_NETWORKS[spec.name]
    config, network_config = (apply_overrides(x, changes) for x in (preset.training_config, preset.network_config))
    task = preset.task_type(spec.network_type(network_config), config)
    dataset, _ = spec.create_datasets(DataSources([directory]), config)
    return task, default_collate([dataset[0]])


def test_lpips_trains_after_it_has_scored():
    load_vgg.cache_clear()
    load_lpips_weights.cache_clear()
    prediction, target = torch.rand(1, 3, 32, 32, requires_grad=True), torch.rand(1, 3, 32, 32)
    with torch.inference_mode():
        compute_lpips(target, target)
    compute_lpips(prediction, target).backward()
    assert prediction.grad.any()


@pytest.mark.parametrize("period", [4, 8])
def test_a_grid_has_a_higher_loss_than_noise_of_equal_amplitude(period):
    torch.manual_seed(0)
    noise = torch.randn(1, 3, 64, 64)
    grid = noise[..., :period, :period].tile(64 // period, 64 // period)
    assert compute_grid_error(grid, 0 * grid) > 2 * compute_grid_error(noise, 0 * noise)


def test_the_eye_loss_measures_chroma_at_the_eyes_only():
    landmarks, target = torch.tensor([40.0, 90.0]).expand(1, 68, 2), torch.zeros(1, 3, 128, 128)

    def measure_error(row, column, color):
        prediction = target.clone()
        prediction[..., row - 15 : row + 15, column - 15 : column + 15] = torch.tensor(color)[:, None, None]
        return compute_eye_error(prediction, target, landmarks).item()

    assert measure_error(90, 40, [0.1, 0.1, 0.1]) == pytest.approx(0.1, rel=0.01)
    assert measure_error(90, 40, [-0.1, 0.0, 0.1]) == pytest.approx(0.8 / 3, rel=0.01)
    assert measure_error(40, 90, [-0.1, 0.0, 0.1]) < 1e-6


@pytest.mark.parametrize(("kind", "preset_name"), [("scene", "edge"), ("scene", "base"), ("face", "edge")])
def test_each_side_of_a_gan_receives_only_its_own_gradients(photos, people, kind, preset_name):
    task, batch = create_task_and_batch(kind, preset_name, photos if kind == "scene" else people)
    losses = task(batch, True)
    assert losses.generator.keys() == task.config.loss_weights.keys()
    for side, trained, other in (
        (losses.generator, task.network, task.discriminators),
        (losses.discriminator, task.discriminators, task.network),
    ):
        task.zero_grad()
        sum(side.values()).backward(retain_graph=True)
        assert any(x.grad is not None and x.grad.any() for x in trained.parameters())
        assert all(x.grad is None for x in other.parameters())


def test_lpips_matches_the_reference_implementation():
    """The expected value is that of torchmetrics 1.9 with the same VGG-16 weights."""
    image = torch.linspace(0, 40, 3 * 64 * 64).sin().view(1, 3, 64, 64)
    assert compute_lpips(image, image.transpose(2, 3)).item() == pytest.approx(0.71088, abs=1e-4)


@pytest.mark.parametrize("kind", ["scene", "face"])
def test_a_base_step_compiles_to_one_graph(photos, people, kind):
    task, batch = create_task_and_batch(kind, "base", photos if kind == "scene" else people)
    task.eval()  # fixes the noise and the spectral norms, so that both calls compute the same function
    expected = task(batch, True)
    task.compile(backend="eager", fullgraph=True, dynamic=False)
    torch.testing.assert_close(task(batch, True), expected)
