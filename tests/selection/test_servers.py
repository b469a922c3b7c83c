"""Selection over HTTP and on the page."""

from functools import partial

import numpy as np
import pytest
from fastapi.testclient import TestClient
from playwright.sync_api import expect

from inpaintrt_demo.api.app import create_api
from inpaintrt_demo.limits import Limits
from inpaintrt_demo.models import ModelRegistry
from inpaintrt_demo.ui.app import create_demo
from tests.demo.browser import Editor, launch_browser, open_page
from tests.demo.helpers import decode_pixels, encode_pixels, serve_in_thread
from tests.selection.scene import DISCS_BOX, GREEN_POINT, MAGENTA_POINT, ROCKET_POINT, list_visible_objects


@pytest.fixture(scope="module")
def shared_models():
    return ModelRegistry(["scene"], "cpu")


@pytest.fixture
def models(shared_models, monkeypatch):
    monkeypatch.setattr(shared_models, "_selector", None)
    return shared_models


@pytest.fixture
def post(models, photo):
    client, files = TestClient(create_api(models, Limits())), {"image": encode_pixels(photo)}
    return lambda route, mask=None, **fields: client.post(route, files=files | (mask or {}), data=fields)


@pytest.fixture(scope="module")
def page(shared_models):
    """A phone's page."""
    with (
        serve_in_thread(create_demo(shared_models)) as url,
        launch_browser() as browser,
        open_page(browser, url, 390, 760, is_mobile=True, has_touch=True) as page,
    ):
        yield page


def open_editor(page, photo):
    editor = Editor(page)
    editor.open_file("photo", {"name": "photo.png", "mimeType": "image/png", "buffer": encode_pixels(photo)})
    return editor


def touch_photo(editor, photo, *points):
    """Touch the first of `points`, in the photo's pixels, drag through the others, and release."""
    editor.touch(*([np.divide(point, photo.shape[1::-1])] for point in points))


def assert_masked_objects(editor, photo, *expected):
    editor.wait_until_idle()
    assert editor.error.all_inner_texts() == []
    hole_mask = editor.read_visible_hole(photo.shape)
    assert tuple(x for x in (ROCKET_POINT, GREEN_POINT, MAGENTA_POINT) if hole_mask[x[::-1]]) == expected
    return hole_mask


def test_the_routes_select_and_fill_with_one_encoding(post, encoder, selector, photo):
    mask = decode_pixels(post("/v1/select", box="122,42,220,98", exclude="192,70", point="").content)
    result = decode_pixels(post("/v1/fill", point=["322,250", "150,70", "192,70"]).content)
    corner = np.pad(np.full((9, 9), 255, np.uint8), [(0, side - 9) for side in mask.shape])
    fields = {"box": "122,42,220,98", "exclude": "192,70", "result": "mask"}
    combined = decode_pixels(post("/v1/fill", {"mask": encode_pixels(corner)}, **fields).content)
    assert np.array_equal(combined, mask | corner)
    assert encoder.call_count == 1
    assert list_visible_objects(result) == []
    assert np.array_equal(mask, selector(photo, boxes=[DISCS_BOX], exclude=[MAGENTA_POINT]))


def test_an_error_response_names_the_field(post):
    for response, status, cause in (
        (post("/v1/select"), 400, "use point or box"),
        (post("/v1/select", point="700,5"), 400, "point=700,5 is outside the 640x427 image"),
        (post("/v1/fill", box="a,b,c,d"), 400, "box must be the numbers"),
        (post("/v1/fill", point="5,5", hole="black"), 422, "hole applies only to mask"),
    ):
        assert response.status_code == status and cause in response.json()["detail"]


def test_a_malformed_subtraction_names_its_cause(models, photo):
    client, files = TestClient(create_demo(models)), {"image": encode_pixels(photo)}
    for coordinates, cause in (
        ("[700, 5]", "outside the 640x427 image"),
        ("[5]", "must be the numbers"),
        ("", "malformed"),
    ):
        prompts = f'[{{"kind": "exclude", "coordinates": {coordinates}}}]'
        response = client.post("/editor/subtract", files=files, data={"prompts": prompts})
        assert response.status_code == 400 and cause in response.json()["detail"]


def test_clicked_objects_are_gone_from_the_download(page, models, encoder, photo):
    editor = open_editor(page, photo)
    assert_selected = partial(assert_masked_objects, editor, photo)
    touch_photo(editor, photo, ROCKET_POINT)
    touch_photo(editor, photo, DISCS_BOX[:2], GREEN_POINT, DISCS_BOX[2:])  # without waiting for the first response
    assert_selected(ROCKET_POINT, GREEN_POINT, MAGENTA_POINT)
    editor.draw_stroke((0.45, 0.585), (0.55, 0.585), "Eraser")
    editor.root.get_by_label("Subtract").check()
    touch_photo(editor, photo, MAGENTA_POINT)
    assert_selected(GREEN_POINT)  # the stroke still applies
    editor.press("Undo")
    assert_selected(GREEN_POINT, MAGENTA_POINT)
    editor.press("Undo")
    assert_selected(ROCKET_POINT, GREEN_POINT, MAGENTA_POINT)
    editor.press("Undo")
    assert_selected(ROCKET_POINT)
    assert encoder.call_count == 1

    editor.press("Redo", "Fill")
    result = editor.download_pixels()
    assert list_visible_objects(result) == []
    assert np.array_equal(result[:, 400:], photo[:, 400:])
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_the_latest_click_or_stroke_decides(page, models, photo):
    editor = open_editor(page, photo)

    def click_object(tool, point, *expected):
        editor.root.get_by_label(tool).check()
        touch_photo(editor, photo, point)
        return assert_masked_objects(editor, photo, *expected)

    stroke = (0.2, 0.164), (0.45, 0.164)  # across both discs, and on into the sky
    editor.draw_stroke(*stroke)
    assert click_object("Subtract", MAGENTA_POINT, GREEN_POINT)[70, 260]  # with no selection
    editor.draw_stroke(*stroke, "Eraser")
    assert_masked_objects(editor, photo)
    for _ in range(2):  # where the eraser has been, and then where Subtract has
        click_object("Select", GREEN_POINT, GREEN_POINT, MAGENTA_POINT)  # the touching discs are one object
        hole_mask = click_object("Subtract", MAGENTA_POINT, GREEN_POINT)
        assert not hole_mask[:, MAGENTA_POINT[0] :].any()  # its margin is gone too
    editor.press("Fill")
    assert list_visible_objects(editor.download_pixels()) == ["magenta", "rocket"]


def test_without_the_extra_the_page_and_the_routes_say_how_to_install_it(page, post, remove_extra, photo):
    response = post("/v1/fill", point="5,5")
    assert response.status_code == 501 and ".[select]" in response.json()["detail"]
    page.reload()
    editor = open_editor(page, photo)
    expect(editor.root.get_by_label("Brush")).to_be_checked()
    editor.root.get_by_label("Select").check()
    expect(editor.root.get_by_text(".[select]")).to_be_visible()
    touch_photo(editor, photo, ROCKET_POINT)
    expect(editor.error).to_contain_text(".[select]")
