"""Finding text and logos, over HTTP and on the page."""

import json

import numpy as np
import pytest
from fastapi.testclient import TestClient
from playwright.sync_api import expect

from inpaintrt.io.masks import dilate_hole
from inpaintrt_demo.api.fill import FILL_ROUTE
from tests.demo.browser import Editor
from tests.demo.helpers import decode_pixels, encode_pixels
from tests.demo.test_video import extract_video
from tests.helpers import make_box_mask
from tests.overlays import ColorFinder, draw_logo_alpha, draw_text, overlay_logo, render_pan
from tests.video import decode_rgb, read_frames, write_video

FIND_TEXT = ColorFinder()


@pytest.fixture(autouse=True)
def substitute_text_finder(models, monkeypatch):
    monkeypatch.setattr(models, "_text_finder", FIND_TEXT)


def test_the_fill_route_adds_text_to_the_mask_and_returns_either_result(client, files, photo, scene):
    files["image"], fields = (
        encode_pixels(stamped := draw_text(photo)),
        {"text": True, "region": "0,0,40,120", "grow": 1},
    )
    expected = dilate_hole(make_box_mask(photo) | FIND_TEXT(stamped, (0, 0, 40, 120)), 1) * 255
    response = client.post(FILL_ROUTE, files=files, data=fields | {"result": "mask", "format": "jpeg"})
    assert np.array_equal(decode_pixels(response.content), expected)
    response = client.post(FILL_ROUTE, files=files, data=fields)
    assert np.array_equal(decode_pixels(response.content), scene(stamped, expected))
    assert int(response.headers["X-Hole-Pixels"]) == np.count_nonzero(expected)


def test_the_fill_route_returns_a_photo_without_text_and_refuses_an_invalid_region(client, files, photo):
    response = client.post(FILL_ROUTE, files={"image": files["image"]}, data={"text": True})
    assert np.array_equal(decode_pixels(response.content), photo) and response.headers["X-Hole-Pixels"] == "0"
    response = client.post(FILL_ROUTE, files=files, data={"text": True, "region": "1,2"})
    assert response.status_code == 400 and response.json()["detail"].startswith("region must be the numbers")
    assert client.post(FILL_ROUTE, files=files, data={"region": "0,0,9,9"}).status_code == 422


def test_found_text_is_a_mask_layer_that_the_eraser_corrects(page, photo, write_png):
    editor, stamped = Editor(page), draw_text(draw_text(photo), 100)
    editor.open_file("photo", write_png("photo.png", stamped))
    editor.draw_stroke((0.1, 0.1), (0.9, 0.5), "Region")
    editor.press("Find text")
    expect(editor.error).to_contain_text("no overlaid text was found")
    editor.draw_stroke((0.5, 0.5), (0.5, 0.5), "Region")
    editor.press("Find text")
    assert np.array_equal(editor.read_visible_hole(photo.shape), FIND_TEXT(stamped) > 0)
    editor.root.get_by_label("Size").fill("80")
    editor.draw_stroke((0.62, 0.87), (0.9, 0.87), "Eraser")
    editor.press("Fill")
    result = editor.download_pixels()
    assert not FIND_TEXT(result)[:, :80].any() and np.array_equal(result[:, 80:], stamped[:, 80:])


def test_the_video_tab_shows_the_logo_and_the_text_before_it_fills(page, tmp_path):
    frames = [draw_text(x, 12 * index) for index, x in enumerate(overlay_logo(render_pan(8, (39, 21))))]
    editor, is_logo = Editor(page, "video"), draw_logo_alpha() > 128
    editor.drop_file("#stage", write_video(tmp_path / "clip.mp4", frames, options={"crf": "10"}))
    editor.press("Find a logo")
    visible_hole = editor.read_visible_hole(is_logo.shape)
    assert visible_hole[is_logo].all() and not visible_hole[64:].any()
    editor.press("Find text")
    expect(editor.root.locator("#player")).to_be_visible()
    expect(editor.get_button("Download")).to_be_disabled()
    editor.press("Fill")
    for frame in map(decode_rgb, read_frames(editor.download_file().path())):
        assert FIND_TEXT(frame.astype(np.uint8)).mean() < 0.1 and (frame[is_logo].min(1) > 235).mean() < 0.2


def test_the_preview_tints_the_text_and_a_still_video_needs_a_region(demo_app, tmp_path):
    (frame,) = overlay_logo(render_pan(1))
    client, clip = TestClient(demo_app), write_video(tmp_path / "clip.mkv", [draw_text(frame)] * 2)
    files, fields = {"video": clip.read_bytes(), "layers": json.dumps([])}, {"model": "scene", "text": 1, "preview": 1}
    response = client.post("/editor/video/fill?request_id=1", files=files, data=fields)
    assert np.abs(decode_rgb(read_frames(extract_video(response))[1])[105, 40] - (170, 85, 84)).max() < 20
    assert "give a Region that" in client.post("/editor/video/logo", files=files).json()["detail"]
    assert client.post("/editor/video/logo", files=files, data={"region": "118,6,186,50"}).status_code == 200
