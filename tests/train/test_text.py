import numpy as np
import pytest
from PIL import ImageFont

from inpaintrt import TextFinder
from inpaintrt_train.architectures.text import dataset
from inpaintrt_train.architectures.text.fonts import FontLibrary
from inpaintrt_train.architectures.text.presets import EDGE
from inpaintrt_train.data.dataset import DataSources
from tests.helpers import assert_cli_error, assert_cli_success
from tests.train.helpers import format_settings


@pytest.fixture
def fonts(tmp_path):
    (directory := tmp_path / "fonts").mkdir()
    (directory / "Latin.TTF").write_bytes(ImageFont.load_default(10).font_bytes)
    return directory


def test_the_text_network_learns_and_exports(photos, fonts, tmp_path):
    settings = format_settings(size=32, batch_size=8, sample_reuse=1, widths=[8, 16], context_blocks=1)
    run, graph = tmp_path / "run", tmp_path / "text.onnx"
    assert_cli_success("train", "text", "--data", photos, "--fonts", fonts, "--out", run, "--steps", 60, *settings)
    assert_cli_success("export", run, "-o", graph, "--precision", "fp16")
    held_out = dataset.create_datasets(DataSources([photos], fonts=fonts), EDGE.training_config)[1]
    images, masks = (np.stack([held_out[index][name] for index in range(16)]) for name in ("image", "mask"))
    with TextFinder(graph, "cpu") as finder:
        logits = finder.model.main(image=images)["logits"]
    assert logits[masks > 0].mean() > logits[masks == 0].mean() + 0.5


def test_only_scripts_that_a_font_has_are_drawn(fonts):
    assert set(FontLibrary(fonts)._families) == {"latin", "digits"}


def test_the_target_marks_overlays_and_not_lettering_in_the_scene(photos, fonts, monkeypatch):
    samples, _ = dataset.create_datasets(DataSources([photos], fonts=fonts), EDGE.training_config)
    marked_count = sum(samples[index]["mask"].any() for index in range(20))
    monkeypatch.setattr(dataset, "make_overlay", lambda *_: np.zeros((9, 9, 4), np.float32))
    assert marked_count > 10 and not any(samples[index]["mask"].any() for index in range(20))


def test_missing_or_damaged_fonts_are_reported(photos, fonts, tmp_path):
    command = "train", "text", "--data", photos, "--out", tmp_path / "run"
    assert_cli_error("pass --fonts", *command)
    assert_cli_error("has no .ttf", *command, "--fonts", photos)
    (fonts / "empty.otf").touch()
    assert_cli_error("empty.otf is not a scalable font", *command, "--fonts", fonts)
