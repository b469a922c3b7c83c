"""`video` with --text, --logo and --save-mask."""

import os
import threading
from contextlib import closing
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

import inpaintrt
from inpaintrt import InputError
from inpaintrt.io.video import logos, sources
from inpaintrt.io.video.encoder import EncoderOptions
from inpaintrt.io.video.holes import HoleSources
from inpaintrt.io.video.masks import MaskSequence
from inpaintrt.io.video.sources import open_source
from inpaintrt.io.video.transcode import VideoJob, transcode_video
from tests.helpers import assert_cli_error, assert_cli_success, compute_psnr
from tests.overlays import ColorFinder, draw_logo_alpha, draw_text, overlay_logo, render_pan
from tests.video import decode_rgb, fill_with_mean, make_logo_mask, read_frames, write_images, write_video

PAN, IS_LOGO = render_pan(), draw_logo_alpha() > 32
FRAMES = [draw_text(x, 4 * index) if index % 3 else x for index, x in enumerate(overlay_logo(PAN))]


@pytest.fixture(autouse=True)
def substitute_text_finder(monkeypatch):
    monkeypatch.setitem(vars(inpaintrt), "TextFinder", ColorFinder)


def run_job(source, output, holes, mask_output=None, should_stop=lambda: False, on_frame=lambda: None):
    with closing(open_source(str(source))) as frames:
        job = VideoJob(frames, holes, output, EncoderOptions(lossless=True), mask_output, may_crop=True)
        transcode_video(job, fill_with_mean, should_stop, on_frame)
    return np.array([decode_rgb(frame) for frame in read_frames(output)])


def read_masks(path):
    return list(MaskSequence(Path(path)).read_masks())


def test_the_command_removes_a_logo_and_its_saved_mask_gives_the_same_video():
    source, options = write_video("in.mp4", overlay_logo(PAN[::3])), ("--lossless", "--model", "scene-edge")
    assert_cli_success("video", source, "--logo", "--grow", 1, "--save-mask", "logo.png", "-o", "a.mkv", *options)
    assert_cli_success("video", source, "logo.png", "-o", "b.mkv", *options)
    first, second = (np.array([decode_rgb(frame) for frame in read_frames(name)]) for name in ("a.mkv", "b.mkv"))
    assert np.array_equal(first, second)
    assert compute_psnr(first[:, IS_LOGO], np.array(PAN[::3])[:, IS_LOGO]) > 18


def test_the_command_limits_text_to_the_region_and_reports_frames_without_any():
    arguments = "video", write_video("in.mkv", FRAMES[:3], "ffv1", "bgr0"), "--text", "--model", "scene-edge"
    assert "found text in 2 of 3 frames" in assert_cli_success(*arguments, "-o", "a.mkv").err
    result = assert_cli_success(*arguments, "--region", "0,0,192,64", "-o", "b.mkv", "--lossless")
    assert "found text in 0 of 3 frames" in result.err
    assert np.array_equal([decode_rgb(frame) for frame in read_frames("b.mkv")], FRAMES[:3])


def test_all_sources_add_up():
    tracked = make_logo_mask(5, 5, 9, 9)
    holes = HoleSources(MaskSequence(Path("mask.png")), None, lambda _: tracked, ColorFinder(), finds_logo=True)
    run_job(write_video("in.mkv", FRAMES, "ffv1", "bgr0"), "out.mkv", holes, "masks.mkv")
    with closing(open_source("in.mkv")) as source:
        logo = inpaintrt.find_logo(source.sample_frames(logos.SAMPLE_COUNT))
    assert np.array_equal(
        read_masks("masks.mkv"), [make_logo_mask() | tracked | logo | ColorFinder()(x) for x in FRAMES]
    )


@pytest.mark.parametrize("name", ["masks.mkv", "masks/"])
@pytest.mark.parametrize("tags", [{}, {"rotation": 90, "sample_aspect_ratio": Fraction(4, 3)}, {"field_order": "tff"}])
def test_saved_masks_give_the_same_video(name, tags):
    source = write_video("in.mov", FRAMES[:5], options={"crf": "10"}, **tags)
    expected = run_job(source, "a.mkv", HoleSources(text_finder=ColorFinder(), grow=2), name)
    assert [mask.any() for mask in read_masks(name)] == [False, True, True, False, True]
    assert np.array_equal(run_job(source, "b.mkv", HoleSources(MaskSequence(Path(name)))), expected)


def test_a_saved_mask_over_90_percent_names_the_option_that_reads_it(log_messages):
    holes = HoleSources(MaskSequence(Path("mask.png")), grow=85)
    run_job(write_video("in.mp4", PAN[:2]), "out.mkv", holes, "large.png")
    assert log_messages == ["large.png is over 90% hole, so pass it back with --hole white"]


def test_an_interrupted_run_keeps_the_earlier_masks():
    Path("masks.mkv").write_text("earlier")
    stop, holes = threading.Event(), HoleSources(text_finder=ColorFinder())
    results = run_job(write_video("in.mp4", FRAMES), "out.mkv", holes, "masks.mkv", stop.is_set, stop.set)
    assert Path("masks.mkv").read_text() == "earlier"
    assert len(read_masks("masks.partial.mkv")) == len(results) == 1


@pytest.mark.parametrize(
    ("cause", "arguments"),
    [
        ("no logo was found", "in.mkv --logo --save-mask saved.png"),
        ("moves too little.*give a --region", "still --logo"),
        ("--save-mask cannot be an image", "in.mkv --text --save-mask saved.png"),
        ("--save-mask must be lossless", "in.mkv --logo --save-mask saved.jpg"),
        ("--save-mask must be lossless", "in.mkv --text --save-mask saved.mp4"),
        ("--save-mask must be lossless", "in.mkv --text --save-mask -"),
        ("in.mkv is also an input", "in.mkv --text --save-mask in.mkv"),
        ("mask.png is also an input", "in.mkv mask.png --save-mask mask.png"),
        ("would write into out.mkv", "in.mkv --text --save-mask out.mkv"),
        ("would write into still", "still --logo --save-mask still/saved.png"),
        ("--region limits --text or --logo", "in.mkv mask.png --region 0,0,9,9"),
        ("--region must be the numbers", "in.mkv --logo --region 0,0,nan,9"),
    ],
)
def test_an_error_writes_nothing(cause, arguments):
    write_video("in.mkv", PAN), write_images(Path("still"), FRAMES[:1] * 2)
    contents = {path: path.read_bytes() for path in Path().rglob("*.*")}
    assert_cli_error(cause, "video", *arguments.split(), "-o", "out.mkv", "--model", "scene-edge")
    assert {path: path.read_bytes() for path in Path().rglob("*.*")} == contents


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts", ".avi"])
@pytest.mark.parametrize(("keyframe_interval", "sample_count"), [(10, 5), (50, 12)])
def test_samples_span_the_file(suffix, keyframe_interval, sample_count):
    frames = [np.full((16, 16, 3), 20 + index, np.uint8) for index in range(200)]
    options = {"qp": "0", "g": str(keyframe_interval), "sc_threshold": "0"}
    times = range(90_000, 98_000, 40) if suffix == ".ts" else None
    with closing(open_source(write_video(f"in{suffix}", frames, times=times, options=options))) as source:
        indices = [int(pixels[0, 0, 1]) - 20 for pixels in source.sample_frames(sample_count)]
        assert len(set(indices)) >= 0.8 * sample_count and indices[0] < 20 and indices[-1] >= 148
        assert sum(1 for _ in source.read_items()) == len(frames)


@pytest.mark.parametrize("max_bytes", [1 << 30, 20 * 192 * 128 * 2], ids=["whole", "bounded"])
def test_a_pipe_is_searched_in_its_first_frames_which_are_filled_too(max_bytes, monkeypatch):
    monkeypatch.setattr(logos, "_MAX_BUFFERED_BYTES", max_bytes)
    searched_counts, sample_evenly = [], sources.sample_evenly
    monkeypatch.setattr(logos, "sample_evenly", lambda x, n: searched_counts.append(len(x)) or sample_evenly(x, n))
    data = Path(write_video("in.ts", overlay_logo(PAN * 2, color=(0, 255, 0)))).read_bytes()
    os.mkfifo("pipe")
    threading.Thread(target=Path("pipe").write_bytes, args=(data,), daemon=True).start()
    results = run_job("pipe", "out.mkv", HoleSources(finds_logo=True))
    assert len(results) == 48 and results[:, IS_LOGO, 1].max() < 200
    assert searched_counts[0] <= min(max_bytes / (192 * 128 * 1.5) + 1, 48)


def test_the_frames_that_the_text_search_buffered_survive_a_failing_source():
    def fail_after_frames():
        yield from read_items()
        raise InputError("the camera failed")

    with closing(open_source(write_video("in.mp4", FRAMES[:6]))) as source:
        read_items, source.read_items, source.is_file = source.read_items, fail_after_frames, False
        job = VideoJob(source, HoleSources(text_finder=ColorFinder()), "out.mkv", mask_output="masks.mkv")
        with pytest.raises(InputError, match=r"the camera failed; 6 frames were written to out\.mkv"):
            transcode_video(job, fill_with_mean, lambda: False)
    assert len(read_masks("masks.mkv")) == 6
