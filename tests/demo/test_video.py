"""The Video tab and its routes."""

import io
import json
import threading
from contextlib import closing, suppress
from fractions import Fraction
from unittest import mock

import av
import cv2
import numpy as np
import pytest
from fastapi.testclient import TestClient
from playwright.sync_api import expect

from inpaintrt import InputError
from inpaintrt_demo.api.workers import Job
from inpaintrt_demo.ui import video, video_uploads
from tests.demo.browser import Editor
from tests.demo.helpers import TIMEOUT_SECONDS
from tests.video import decode_rgb, read_frames, write_video

BACKGROUND = np.full((128, 192, 3), (200, 60, 90), np.uint8)
LOGO_POSITION = 0.25, 0.75  # as displayed
STROKES = json.dumps([{"type": "brush", "width": 30, "points": [[32, 144]]}])


@pytest.fixture
def clip(tmp_path):
    frame = cv2.circle(BACKGROUND.copy(), (48, 32), 3, (0, 255, 0), -1)
    return write_video(tmp_path / "clip.mp4", [frame] * 4, rotation=90, audio="aac")


@pytest.fixture
def post_fill(demo_app):
    def post_fill(content, layers=STROKES):
        files, fields = {"video": content, "layers": layers}, {"model": "scene", "lookahead": True}
        return TestClient(demo_app).post("/editor/video/fill?request_id=1", files=files, data=fields)

    return post_fill


@pytest.fixture
def editor(page, clip):
    """The Video tab, with `clip` dropped on it and its logo brushed over."""
    editor = Editor(page, "video")
    editor.drop_file("#stage", clip)
    editor.root.get_by_label("Size").fill("70")
    editor.draw_stroke(LOGO_POSITION, LOGO_POSITION)
    return editor


def extract_video(response):
    return io.BytesIO(response.content.split(b'filename="video"\r\n\r\n')[1].rpartition(b"\r\n--")[0])


def assert_logo_removed(source):
    frames = read_frames(source)
    assert len(frames) == 4
    assert np.abs(decode_rgb(frames[0]) - BACKGROUND).max() < 25


def repeat_stream(source_path, output_path, stream_count):
    """Copy the video stream of `source_path` `stream_count` times, and return the file's content."""
    with av.open(source_path) as source, av.open(output_path, "w") as output:
        packets = [packet for packet in source.demux(video=0) if packet.size]
        for stream in [output.add_stream_from_template(source.streams.video[0]) for _ in range(stream_count)]:
            for packet in packets:
                packet.stream = stream
                output.mux(packet)
    return output_path.read_bytes()


def test_the_routes_take_only_videos_and_keep_no_file(post_fill, clip, tmp_path, monkeypatch):
    (temporary_directory := tmp_path / "temporary").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(temporary_directory))
    data = clip.read_bytes()
    assert_logo_removed(extract_video(post_fill(data)))
    assert post_fill(data, "[]").json()["detail"].startswith("nothing is marked")
    for content in (data[:900], cv2.imencode(".png", BACKGROUND)[1].tobytes()):  # FFmpeg could decode the image
        assert "is not a complete MP4" in post_fill(content).json()["detail"]
    assert not list(temporary_directory.iterdir())


@pytest.mark.parametrize("suffix", [".mkv", ".mp4", ".ts"])
@pytest.mark.parametrize(
    ("height", "stream_count", "cause"),
    [(2400, 1, "the video is over the limit of 9 megapixels"), (2160, 3, "3 video streams is over the limit of 18")],
)
def test_large_streams_are_refused_before_any_is_decoded(post_fill, tmp_path, suffix, height, stream_count, cause):
    source_path = write_video(
        tmp_path / "a.mkv", [np.zeros((height, 3840, 3), np.uint8)], options={"preset": "ultrafast"}
    )
    content = repeat_stream(source_path, tmp_path / f"b{suffix}", stream_count)
    pixel_formats, open_container = [], av.open

    def record_pixel_formats(*args, **kwargs):
        container = open_container(*args, **kwargs)
        pixel_formats.extend(stream.codec_context.pix_fmt for stream in container.streams.video)
        return container

    with mock.patch.object(av, "open", record_pixel_formats):
        assert cause in post_fill(content).json()["detail"]
    assert pixel_formats == [None] * stream_count  # only decoding reveals an H.264 stream's pixel format


def test_a_later_frame_over_the_limit_is_not_decoded(tmp_path, monkeypatch):
    monkeypatch.setattr(video_uploads, "MAX_FRAME_PIXELS", 100_000)
    parts = (
        write_video(tmp_path / "a.ts", [np.zeros((side, side, 3), np.uint8)] * 30).read_bytes() for side in (64, 512)
    )
    (path := tmp_path / "joined.ts").write_bytes(b"".join(parts))
    widths = []
    with closing(video_uploads.open_video(path)) as source, suppress(InputError):
        widths.extend(frame.width for frame in source.read_items())
    assert set(widths) == {64}


def test_strokes_are_in_displayed_pixels(post_fill, tmp_path):
    frame = cv2.circle(BACKGROUND.copy(), (48, 32), 3, (0, 255, 0), -1)
    path = write_video(tmp_path / "wide.mp4", [frame] * 4, sample_aspect_ratio=Fraction(2))
    assert_logo_removed(extract_video(post_fill(path.read_bytes(), STROKES.replace("32, 144", "96, 32"))))
    path = write_video(tmp_path / "wider.mp4", [cv2.resize(frame, (640, 480))], sample_aspect_ratio=Fraction(100))
    assert "as displayed is over the limit" in post_fill(path.read_bytes()).json()["detail"]


def test_an_error_gives_no_advice_that_the_page_cannot_follow(post_fill, tmp_path):
    path = write_video(tmp_path / "alpha.mkv", [np.full((192, 128, 4), 100, np.uint8)], "ffv1", "yuva420p")
    assert post_fill(path.read_bytes()).json()["detail"].endswith("transparency: use the command inpaintrt video")


@pytest.mark.parametrize(("suffix", "codec"), [(".mkv", "libx264"), (".avi", "mjpeg")])
def test_a_truncated_upload_gives_no_command_line_advice(post_fill, tmp_path, suffix, codec):
    frames = list(np.random.default_rng(0).integers(0, 256, (8, 192, 128, 3), np.uint8))
    data = write_video(tmp_path / f"a{suffix}", frames, codec, "yuvj420p").read_bytes()
    assert post_fill(data[: len(data) * 3 // 4]).json()["detail"] == "the video is truncated: open another copy"


def test_the_tab_fills_the_mask_on_screen_after_the_file_has_moved(editor, clip, write_png):
    clip.unlink()
    editor.draw_stroke((0.1, 0.75), (0.4, 0.75), "Eraser")
    assert not editor.read_visible_hole((192, 128)).any()
    mask = cv2.circle(np.zeros((192, 128), np.uint8), (32, 144), 12, 255, -1)
    editor.open_file("mask", write_png("mask.png", mask))
    editor.press("Fill")
    expect(editor.root.get_by_role("status")).to_contain_text("4 frames")
    expect(editor.root.locator("video")).to_have_js_property("videoHeight", 192)
    download = editor.download_file()
    assert download.suggested_filename == "clip_filled.mp4"
    assert_logo_removed(download.path())


def test_a_result_is_marked_when_the_mask_or_a_setting_changes(editor, clip):
    def assert_result_is_current(is_current):
        expect(editor.root.get_by_text("Out of date")).to_be_visible(visible=not is_current)
        expect(editor.get_button("Download")).to_be_enabled(enabled=is_current)

    expect(editor.get_button("Download")).to_be_disabled()
    editor.press("Fill")
    assert_result_is_current(True)
    editor.draw_stroke((0.8, 0.2), (0.8, 0.2))
    assert_result_is_current(False)
    editor.page.keyboard.press("Control+Z")
    assert_result_is_current(True)
    editor.root.get_by_label("Use later frames").check()
    assert_result_is_current(False)
    editor.open_file("video", clip)
    expect(editor.root.locator("video")).to_be_hidden()


def test_progress_is_shown_in_frames_and_undo_stops_the_fill(editor, monkeypatch):
    release, transcode_video, frame_indices = threading.Event(), video.transcode_video, []
    is_finished = threading.Event()

    def transcode_with_pause(*arguments):
        def record_frame():
            arguments[-1]()
            frame_indices.append(len(frame_indices))
            assert len(frame_indices) != 2 or release.wait(TIMEOUT_SECONDS)

        try:
            return transcode_video(*arguments[:-1], record_frame)
        finally:
            is_finished.set()

    cancel_job = Job.cancel
    monkeypatch.setattr(video, "transcode_video", transcode_with_pause)
    monkeypatch.setattr(Job, "cancel", lambda job: (cancel_job(job), release.set()))
    editor.get_button("Fill").click()
    expect(editor.root.get_by_role("status")).to_contain_text("Frame 2 of 4")
    editor.press("Undo")
    assert is_finished.wait(TIMEOUT_SECONDS) and frame_indices == [0, 1]
    assert editor.read_canvas("mask").any()
