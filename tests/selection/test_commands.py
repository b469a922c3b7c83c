"""`fill` and `video` with points and boxes."""

from unittest import mock

import numpy as np
import pytest
from PIL import ExifTags, Image

from inpaintrt import Inpainter, samples
from inpaintrt.io.decode import read_rgb
from inpaintrt.pipelines.selection.network import to_network_input
from tests.helpers import assert_cli_error, assert_cli_success
from tests.selection.scene import draw_scene, list_visible_objects
from tests.video import decode_rgb, read_frames, write_video


def test_fill_takes_coordinates_as_a_viewer_shows_them(photo, tmp_path):
    exif, path = Image.Exif(), tmp_path / "photos/rotated.png"
    exif[ExifTags.Base.Orientation] = 6
    path.parent.mkdir()
    Image.fromarray(np.rot90(photo)).save(path, exif=exif)
    assert_cli_success("fill", path, "-o", tmp_path / "out.png", "--point", "322,250")
    result = read_rgb(tmp_path / "out.png")
    assert list_visible_objects(result) == ["green", "magenta"]
    assert np.array_equal(result[:, :250], photo[:, :250])

    assert_cli_success("fill", path.parent, "-o", tmp_path / "out", "--box", "122,42,220,98", "--exclude", "192,70")
    result = read_rgb(tmp_path / "out/rotated.png")
    assert np.array_equal(result[60:80, 185:210], photo[60:80, 185:210])
    assert list_visible_objects(result) == ["magenta", "rocket"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((), "nothing is marked: give a MASK"),
        (("--point", "5,500"), "--point 5,500 is outside the 640x427 image"),
        (("--box", "5,5"), "--box must be the numbers X0,Y0,X1,Y1"),
        (("--exclude", "5,5"), "use --point or --box"),
        (("--point", "5,5", "--hole", "black"), "--hole applies to a MASK"),
    ],
)
@pytest.mark.parametrize("command", ["fill", "video"])
def test_an_invalid_selection_writes_nothing(command, arguments, cause, tmp_path):
    output = tmp_path / ("out.png" if command == "fill" else "out.mp4")
    assert_cli_error(cause, command, samples.SCENES["rocket"][0], *arguments, "-o", output)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("command", "output"), [("fill", "out.png"), ("video", "out.mp4")])
def test_without_the_extra_the_error_says_how_to_install_it(remove_extra, command, output, tmp_path):
    arguments = samples.SCENES["rocket"][0], "--point", "5,5", "-o", tmp_path / output
    assert_cli_error(r"pip install .*\[select\]", command, *arguments)


def test_video_tracks_the_object_through_a_rotated_clip(photo, encoder, tmp_path, monkeypatch):
    frames = [np.ascontiguousarray(np.rot90(pixels, -1)) for pixels in (photo, draw_scene((140, 135)))]
    clip = write_video(tmp_path / "clip.mov", frames, "png", "rgb24", rotation=90)
    calls = mock.Mock()
    calls.attach_mock(encoder, "encode_image")
    monkeypatch.setattr(Inpainter, "warm_up", calls.warm_up)
    assert_cli_success("video", clip, "--box", "124,44,176,96", "-o", tmp_path / "out.mkv", "--lossless")
    assert [name for name, *_ in calls.mock_calls] == ["warm_up", "encode_image"]
    results = [np.rot90(decode_rgb(frame)) for frame in read_frames(tmp_path / "out.mkv")]
    assert list(map(list_visible_objects, results)) == [["magenta", "rocket"]] * 2


def test_the_tracker_keeps_only_the_outputs_that_the_model_reads(network, photo, monkeypatch):
    model = network.model
    for name in ("num_maskmem", "max_object_pointers_in_encoder"):
        monkeypatch.setattr(model.config, name, 2)
    # Memory attention takes seconds per frame, and does not affect what is kept.
    monkeypatch.setattr(
        model.memory_attention, "forward", lambda current_vision_features, **_: current_vision_features.transpose(0, 1)
    )
    tracker = network.create_tracker([np.tri(1024, dtype=bool)])
    for _ in range(4):
        tracker(to_network_input(photo))
    outputs = tracker.session.output_dict_per_obj[0]
    assert (list(outputs["cond_frame_outputs"]), list(outputs["non_cond_frame_outputs"])) == ([0], [3])
    assert list(tracker.session.frames_tracked_per_obj[0]) == [3] and not tracker.session.processed_frames
    tracker.discard_match(0)
    assert not outputs["non_cond_frame_outputs"]
