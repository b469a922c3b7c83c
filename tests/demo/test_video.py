"""The Video tab."""

import io
import json

import cv2
import numpy as np
import pytest
from fastapi.testclient import TestClient
from playwright.sync_api import expect

from inpaintrt_demo.ui.app import create_demo
from tests.demo.browser import CHROMIUM, launch_browser, open_page
from tests.demo.helpers import serve_in_thread
from tests.video import decode_rgb, read_frames, write_video

BACKGROUND = np.full((128, 192, 3), (200, 60, 90), np.uint8)
STROKES = json.dumps([{"type": "brush", "width": 30, "points": [[32, 144]]}])


@pytest.fixture(scope="module")
def app(models):
    return create_demo(models)


@pytest.fixture
def clip(tmp_path):
    """Its logo is shown a quarter of the way across and three quarters of the way down."""
    frame = cv2.circle(BACKGROUND.copy(), (48, 32), 3, (0, 255, 0), -1)
    return write_video(tmp_path / "clip.mp4", [frame] * 4, rotation=90, audio="aac")


def assert_logo_removed(source):
    frames = read_frames(source)
    assert len(frames) == 4
    assert np.abs(decode_rgb(frames[0]) - BACKGROUND).max() < 25


def test_the_routes_take_only_videos_and_keep_no_file(app, clip, tmp_path, monkeypatch):
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(temporary))
    client, data = TestClient(app), clip.read_bytes()

    def post_fill(video, layers=STROKES):
        return client.post("/editor/video/fill", files={"video": video, "layers": layers}, data={"lookahead": True})

    assert_logo_removed(io.BytesIO(post_fill(data).content))
    assert post_fill(data, "[]").json()["detail"].startswith("nothing is marked")
    for content in (data[:900], cv2.imencode(".png", BACKGROUND)[1].tobytes()):  # FFmpeg could decode the image
        assert post_fill(content).json()["detail"].startswith("cannot open the video")
    assert not list(temporary.iterdir())


@pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on PATH")
def test_the_tab_fills_what_is_brushed(app, clip):
    with serve_in_thread(app) as url, launch_browser() as browser, open_page(browser, url) as page:
        page.get_by_role("tab", name="Video").click()
        root = page.locator("inpaint-video")
        root.locator("#file-input").set_input_files(clip)
        expect(root.get_by_role("status")).to_have_text("128x192")
        root.get_by_label("Size").fill("70")
        box = root.locator("#mask").bounding_box()
        page.mouse.click(box["x"] + box["width"] / 4, box["y"] + box["height"] * 3 / 4)
        root.get_by_role("button", name="Fill").click()
        expect(root.get_by_role("status")).to_contain_text("4 frames")
        expect(root.locator("video")).to_have_js_property("videoHeight", 192)
        with page.expect_download() as download:
            root.get_by_role("button", name="Download").click()
        assert_logo_removed(download.value.path())
