"""`inpaintrt video` on files and directories."""

import itertools
import signal
import subprocess
import sys
import time
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

from inpaintrt import InputError, VideoInpainter
from inpaintrt.io.video.orientation import to_displayed, to_stored
from tests.helpers import assert_cli_error, assert_cli_success, compute_psnr, make_cli_command
from tests.video import (
    decode_rgb,
    draw_logo,
    limit_file_size,
    make_logo_mask,
    read_frames,
    render_sample_clip,
    transcode,
    write_images,
    write_video,
)

FRAMES, MASK = render_sample_clip([(7 * index, 0) for index in range(8)]), make_logo_mask()
FLAT = np.full_like(FRAMES[0], (200, 60, 90))


def fill_video(source, output, *options, mask="mask.png"):
    assert_cli_success("video", source, mask, "-o", output, *options)
    return read_frames(output)


def read_audio_packets(path):
    with av.open(path) as container:
        return [(bytes(x), round(float(x.pts * x.time_base), 3)) for x in container.demux(audio=0) if x.size]


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_audio_timestamps_and_tags_are_kept(suffix):
    times = [0, 40, 60, 200, 233, 300, 700, 740]
    tags = {"colorspace": 1, "color_primaries": 9, "color_trc": 18, "color_range": 2}
    frames, ratio = [draw_logo(x, MASK) for x in FRAMES], Fraction(4, 3)
    source = write_video(f"in{suffix}", frames, times=times, audio="aac", sample_aspect_ratio=ratio, **tags)
    results = fill_video(source, output := f"out{suffix}")
    assert [x.time for x in results] == [x.time for x in read_frames(source)]
    assert {name: getattr(results[0], name) for name in tags} == tags
    assert read_audio_packets(output) == read_audio_packets(source)
    with av.open(output) as container, av.open(source) as original:
        stream = container.streams.video[0]
        assert (stream.codec_context.name, stream.sample_aspect_ratio) == ("h264", ratio)
        assert container.duration == original.duration
    assert compute_psnr(decode_rgb(results[-1])[MASK > 0], FRAMES[-1][MASK > 0]) > 25


@pytest.mark.parametrize(
    ("codec", "pix_fmt", "tags"),
    [
        ("libx264", "yuv420p", {}),
        ("libx264", "yuv420p", {"colorspace": 1}),
        ("libx264", "yuv422p10le", {"colorspace": 9}),
        ("mjpeg", "yuvj420p", {"color_range": 2}),
        ("rawvideo", "yuyv422", {}),
        ("ffv1", "bgr0", {}),
        ("ffv1", "gbrp16le", {}),
        ("ffv1", "yuva444p", {}),
        ("ffv1", "gray", {"color_range": 2}),
    ],
)
def test_lossless_output_is_exact_outside_the_hole_and_has_no_color_shift_inside(scene, codec, pix_fmt, tags):
    fill = VideoInpainter(scene).fill_frames
    frames = [draw_logo(np.vstack([x[:20], FLAT[20:]]), MASK) for x in FRAMES[:3]]
    source = write_video("in.mkv", frames, codec, pix_fmt, options={"qp": "0"} if codec == "libx264" else {}, **tags)
    for result, original in zip(
        read_frames(transcode(source, "out.mkv", fill=fill, lossless=True)), read_frames(source), strict=True
    ):
        for plane, expected in zip(*(read_samples(x, result.format.name) for x in (result, original)), strict=True):
            is_known = cv2.resize(MASK, expected.shape[1::-1], interpolation=cv2.INTER_AREA) < 255
            assert np.array_equal(plane[is_known], expected[is_known])
        rgb = decode_rgb(result)
        assert np.abs(rgb[56:68, 86:108].mean((0, 1)) - rgb[100:].mean((0, 1))).max() < 1.5


def read_samples(frame, pix_fmt):
    frame = frame if frame.format.name.replace("yuvj", "yuv") == pix_fmt else frame.reformat(format=pix_fmt)
    size = 4 if pix_fmt == "bgr0" else 1 + pix_fmt.endswith("le")
    rows = [np.frombuffer(x, np.uint8).reshape(x.height, -1, size)[:, : x.width] for x in frame.planes]
    return [x[..., :3] for x in rows]


@pytest.mark.parametrize(
    ("pix_fmt", "width", "options", "expected"),
    [
        ("yuv420p10le", 192, {}, "yuv420p10le"),
        ("yuv420p", 191, {}, "yuv444p"),
        ("yuv420p", 191, {"lossless": True}, "yuv420p"),
        ("gray", 192, {}, "yuv420p"),
    ],
)
def test_bit_depth_and_odd_sizes_are_kept(pix_fmt, width, options, expected):
    height = width - 64
    cv2.imwrite("mask.png", make_logo_mask(171, 111, size=(width, height)))
    source = write_video("in.mkv", [x[:height, :width].copy() for x in FRAMES[:2]], "ffv1", pix_fmt)
    result = read_frames(transcode(source, "out.mkv", **options))[0]
    assert (result.format.name, result.width, result.height) == (expected, width, height)
    assert compute_psnr(*(decode_rgb(x)[:100] for x in (result, read_frames(source)[0]))) > 32


@pytest.mark.parametrize("rotation", [90, 180, -90])
def test_the_mask_is_drawn_on_the_rotated_frame(rotation):
    mask = make_logo_mask(20, 10)
    cv2.imwrite("mask.png", np.rot90(mask, rotation // 90))
    result = read_frames(transcode(write_video("in.mp4", [draw_logo(FLAT, mask)] * 2, rotation=rotation), "out.mp4"))[0]
    assert result.rotation % 360 == rotation % 360
    assert np.abs(decode_rgb(result) - FLAT).max() < 25


def test_every_orientation_has_an_inverse():
    for x, y in itertools.product((1, -1), repeat=2):
        for matrix in ([x, 0, 0, 0, y], [0, x, 0, y, 0]):
            assert np.array_equal(to_stored(to_displayed(MASK, matrix), matrix), MASK)


@pytest.mark.parametrize("kind", ["directory", "video"])
def test_a_directory_of_frames_takes_a_mask_for_each(tmp_path, kind):
    masks = [make_logo_mask(10 + 40 * index) * (index > 0) for index in range(4)]
    source = write_images(tmp_path / "frames", [draw_logo(FRAMES[0], x)[..., ::-1] for x in masks])
    if kind == "video":
        mask = write_video("masks.mp4", [np.dstack([x] * 3) for x in masks])
    else:
        mask = write_images(tmp_path / "masks", masks)
    results = fill_video(source, "out.mkv", "--lossless", "--frame-rate", 10, "--lookahead", 1, mask=mask)
    assert [x.time for x in results] == pytest.approx([0, 0.1, 0.2, 0.3])
    assert all(cv2.absdiff(x.to_ndarray(format="rgb24"), FRAMES[0]).max() <= 1 for x in results)
    result = fill_video(source, "out.mp4", mask=mask)[-1]
    assert (result.format.name, result.colorspace) == ("yuv420p", 1)
    assert np.abs((decode_rgb(result) - FRAMES[0]).mean((0, 1))).max() < 2


@pytest.mark.parametrize("mask_count", [3, 5])
def test_a_wrong_mask_count_is_an_error_that_keeps_the_old_output(tmp_path, mask_count):
    (tmp_path / "out.mp4").write_text("old")
    sources = write_video("in.mp4", FRAMES[:4]), write_images(tmp_path / "frames", FRAMES[:4])
    directory = write_images(tmp_path / "masks", [MASK] * mask_count)
    video = write_video("masks.mkv", [np.dstack([MASK] * 3)] * mask_count, "ffv1", "gray")
    for source, mask in itertools.product(sources, (directory, video)):
        with pytest.raises(InputError, match=f"{mask_count} masks but the video has 4 frames"):
            transcode(source, "out.mp4", mask)
    assert (tmp_path / "out.mp4").read_text() == "old"
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize(
    ("cause", "arguments"),
    [
        ("is also an input", "in.mkv mask.png -o in.mkv"),
        ("use one of the suffixes", "in.mkv mask.png -o out.gif"),
        ("cannot open missing.mp4", "missing.mp4 mask.png -o out.mp4"),
        ("missing.png", "in.mkv missing.png -o out.mp4"),
        ("marks no hole", "in.mkv empty.png -o out.mp4"),
        ("--codec none is not one", "in.mkv mask.png -o out.mp4 --codec none"),
        ("--lossless selects", "in.mkv mask.png -o out.mp4 --lossless --crf 3"),
        ("--frame-rate is for a directory", "in.mkv mask.png -o out.mp4 --frame-rate 3"),
        ("cannot store 16-bit.*--lossless", "deep.mkv mask.png -o out.mp4"),
        ("cannot write in.mkv/out.mp4: ", "in.mkv mask.png -o in.mkv/out.mp4"),
        ("is not an empty directory", "in.mkv mask.png -o ."),
        ("takes no --codec", "in.mkv mask.png -o frames/ --codec libx264"),
        ("mpegts cannot hold ffv1", "in.mkv mask.png -o out.ts --lossless"),
        ("cannot hold ffv1", "in.mkv mask.png -o out.webm --lossless"),
    ],
)
def test_bad_arguments_are_errors(tmp_path, cause, arguments):
    write_video("in.mkv", FRAMES[:2], audio="aac")
    write_video("deep.mkv", FRAMES[:2], "ffv1", "yuv420p16le")
    cv2.imwrite("empty.png", MASK * 0)
    assert_cli_error(cause, "video", *arguments.split())
    assert len(list(tmp_path.iterdir())) == 4


def test_a_missing_pyav_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "av", None)
    monkeypatch.delitem(sys.modules, "inpaintrt.io.video.encoder")
    assert_cli_error(r"pip install .*\[video\]", "video", "in.mp4", "mask.png", "-o", "out.mp4")


def test_ctrl_c_leaves_a_playable_file(tmp_path):
    source = write_video("in.mp4", FRAMES * 40, audio="aac", options={"preset": "ultrafast"})
    with subprocess.Popen(make_cli_command("video", source, "mask.png", "-o", "out.mp4")) as process:
        while process.poll() is None and not list(tmp_path.glob(".inpaintrt-*")):
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
    assert process.returncode == 130
    assert 0 < len(read_frames("out.mp4")) < 320


def test_an_interrupted_run_keeps_the_earlier_output(tmp_path, log_messages):
    source = write_video("in.mp4", FRAMES * 4)
    for name in ("out.mp4", "out.partial.mp4"):
        (tmp_path / name).write_text("old")
    transcode(source, "out.mp4", should_stop=lambda: any(tmp_path.glob(".inpaintrt-*")))
    assert [(tmp_path / name).read_text() for name in ("out.mp4", "out.partial.mp4")] == ["old"] * 2
    assert 0 < len(read_frames("out.partial1.mp4")) < 32
    assert "out.partial1.mp4" in log_messages[0]


@pytest.mark.parametrize("output", ["out.mp4", "out.mkv", "frames/"])
def test_a_full_disk_is_an_error_that_keeps_the_earlier_output(tmp_path, output):
    source = write_video("in.mp4", FRAMES)
    for name in ("out.mp4", "out.mkv"):
        (tmp_path / name).write_text("old")
    with limit_file_size(2000), pytest.raises(InputError, match=f"cannot write {output}: File too large"):
        transcode(source, output)
    assert {(tmp_path / name).read_text() for name in ("out.mp4", "out.mkv")} == {"old"}
    assert not list(tmp_path.rglob(".*"))
