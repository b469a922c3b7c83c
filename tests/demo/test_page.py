"""The page in Chromium. `Editor.download_pixels` also asserts that the download is the image on screen."""

import re

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps
from playwright.sync_api import expect

from inpaintrt import samples
from inpaintrt.io.decode import read_rgb
from tests.demo.browser import Editor, open_page
from tests.demo.helpers import wait_until
from tests.helpers import make_box_mask

TOP_STROKE, BOTTOM_STROKE = ((0.2, 0.15), (0.4, 0.15)), ((0.6, 0.8), (0.8, 0.8))
EYES_STROKE = ((0.4, 0.255), (0.6, 0.255))


@pytest.fixture
def photo():
    """Noisy, so that a fill changes nearly every pixel of its hole."""
    pixels = read_rgb(samples.SCENES["coffee"][0])[60:300, 140:460]
    return (pixels + np.random.default_rng(0).integers(-20, 21, pixels.shape)).clip(0, 255).astype(np.uint8)


@pytest.fixture
def other_photo(photo):
    return np.ascontiguousarray(photo[::-1, :280, ::-1])


@pytest.fixture
def editor(page, photo, write_png):
    """An editor in which `photo` is open."""
    editor = Editor(page)
    editor.open_file("photo", write_png("photo.png", photo))
    return editor


def assert_fill_matches_screen(editor, before, centers):
    """Press Fill, and assert that it changes the mask on screen and nothing else. Returns the download.

    `centers` lists the (x, y) center of each connected region, from the top, as fractions of the photo's size.
    """
    visible_hole = editor.read_visible_hole(before.shape).view(np.uint8)
    editor.press("Fill")
    assert editor.error.all_inner_texts() == []
    result = editor.download_pixels()
    assert result.shape == before.shape and not editor.read_visible_hole(before.shape).any()

    changed, tolerance = (result != before).any(2), 1 + max(before.shape) // 1000
    kernel = np.ones((2 * tolerance + 1,) * 2, np.uint8)
    assert not changed[cv2.dilate(visible_hole, kernel) == 0].any()
    assert changed[cv2.erode(visible_hole, kernel) == 1].mean() > 0.9
    actual_centers = cv2.connectedComponentsWithStats(visible_hole)[3][1:] / before.shape[1::-1]
    np.testing.assert_allclose(actual_centers, centers, atol=0.02)
    return result


def test_undo_and_redo_step_through_fills(editor, photo):
    editor.draw_stroke(*TOP_STROKE)
    first = assert_fill_matches_screen(editor, photo, [(0.3, 0.15)])
    editor.draw_stroke(*BOTTOM_STROKE)
    assert np.array_equal(editor.download_pixels(), first)  # further strokes leave Download enabled
    second = assert_fill_matches_screen(editor, first, [(0.7, 0.8)])

    editor.press("Undo")
    assert np.array_equal(editor.download_pixels(), first) and editor.read_visible_hole(photo.shape).any()
    editor.press("Undo", "Undo")
    assert np.array_equal(editor.download_pixels(), photo)
    for _ in range(3):
        editor.page.keyboard.press("Control+Shift+Z")
    assert np.array_equal(editor.download_pixels(), second)

    for _ in range(4):
        editor.page.keyboard.press("Control+Z")
    editor.draw_stroke(*BOTTOM_STROKE)
    expect(editor.get_button("Redo")).to_be_disabled()
    assert_fill_matches_screen(editor, photo, [(0.7, 0.8)])  # the first fill is undone in the download too


def test_undone_and_cleared_masks_are_not_filled(editor, photo, write_png):
    mask_path = write_png("mask.png", make_box_mask(photo))
    for button in ("Undo", "Clear the mask"):
        editor.open_file("mask", mask_path)
        assert editor.read_visible_hole(photo.shape).any()
        editor.press(button, "Fill")
        expect(editor.error).to_contain_text("nothing is marked")
        assert np.array_equal(editor.download_pixels(), photo)
    editor.draw_stroke(*TOP_STROKE)
    editor.draw_stroke(*BOTTOM_STROKE)
    editor.press("Undo")
    assert_fill_matches_screen(editor, photo, [(0.3, 0.15)])


def test_a_mask_adds_to_the_strokes_and_the_eraser_trims_it(editor, photo, write_png):
    editor.draw_stroke(*TOP_STROKE)
    editor.open_file("mask", write_png("mask.png", make_box_mask(photo, 0.4, 0.3, 0.8, 0.7)))
    editor.draw_stroke((0.2, 0.6), (0.8, 0.6), "Eraser")
    editor.draw_stroke((0.9, 0.92), (0.9, 0.92))  # a click
    assert_fill_matches_screen(editor, photo, [(0.3, 0.15), (0.5, 0.482), (0.5, 0.718), (0.9, 0.92)])


def test_undo_returns_to_the_previous_photo(editor, photo, other_photo, write_png):
    editor.draw_stroke(*TOP_STROKE)
    other_path = write_png("other.png", other_photo)
    editor.open_file("photo", other_path)
    editor.press("Undo", "Redo")
    assert not editor.read_visible_hole(other_photo.shape).any()
    assert np.array_equal(editor.download_pixels(), other_photo)
    editor.press("Undo")
    assert_fill_matches_screen(editor, photo, [(0.3, 0.15)])
    assert editor.download_file().suggested_filename == "photo_filled.png"


@pytest.mark.parametrize("action", ["open a photo", "undo"])
def test_a_superseded_fill_is_discarded(editor, photo, other_photo, write_png, blocking_inpainter, action):
    editor.draw_stroke(*TOP_STROKE)
    editor.get_button("Fill").click()
    wait_until(lambda: blocking_inpainter.started_count == 1)
    with editor.page.expect_event("requestfailed", lambda request: "/fill" in request.url):
        if action == "undo":
            editor.press("Undo")
        else:
            editor.open_file("photo", write_png("other.png", other_photo), wait=False)
    blocking_inpainter.release.set()
    wait_until(lambda: blocking_inpainter.finished_count == 1)
    editor.wait_until_idle()

    expect(editor.error).to_be_hidden()
    expected, centers = (photo, [(0.3, 0.15)]) if action == "undo" else (other_photo, [])
    assert np.array_equal(editor.download_pixels(), expected)
    editor.draw_stroke(*BOTTOM_STROKE)
    assert_fill_matches_screen(editor, expected, [*centers, (0.7, 0.8)])


@pytest.mark.parametrize("undo_count", [0, 1])
def test_strokes_drawn_during_a_fill_are_kept(editor, photo, blocking_inpainter, undo_count):
    """One stroke ends during the fill, and another after it. Undo removes the pending stroke, and not the fill."""
    mouse = editor.page.mouse
    editor.draw_stroke(*TOP_STROKE)
    editor.get_button("Fill").click()
    editor.draw_stroke((0.4, 0.5), (0.6, 0.5))
    assert editor.read_visible_hole(photo.shape)[120, 160]
    for _ in range(undo_count):
        editor.page.keyboard.press("Control+Z")
    mouse.move(*editor.get_page_position(BOTTOM_STROKE[0]))
    mouse.down()
    blocking_inpainter.release.set()
    editor.wait_until_idle()
    mouse.move(*editor.get_page_position(BOTTOM_STROKE[1]))
    mouse.up()

    first = editor.download_pixels()
    assert not np.array_equal(first, photo)
    assert_fill_matches_screen(editor, first, [(0.5, 0.5), (0.7, 0.8)][undo_count:])


def test_a_reload_asks_first_only_if_it_would_discard_edits(editor):
    page, dialog_types = editor.page, []

    def is_reload_guarded():
        return page.evaluate("!dispatchEvent(new Event('beforeunload', {cancelable: true}))")

    assert not is_reload_guarded()
    editor.draw_stroke(*TOP_STROKE)
    editor.download_file()  # holds no strokes
    assert is_reload_guarded()
    editor.press("Fill")
    assert is_reload_guarded()
    editor.download_file()
    assert not is_reload_guarded()

    editor.draw_stroke(*BOTTOM_STROKE)
    Editor(page, "face")  # the edits are in a hidden tab
    page.once("dialog", lambda dialog: dialog_types.append(dialog.type) or dialog.dismiss())
    page.evaluate("location.reload()")
    wait_until(lambda: page.title() and dialog_types)
    assert dialog_types == ["beforeunload"] and Editor(page).read_canvas("mask").any()


def test_a_mask_opened_during_an_upload_applies_to_the_new_photo(editor, other_photo, write_png):
    held_routes = []
    editor.page.route("**/editor/preview?*", lambda route: held_routes.append(route))
    editor.open_file("photo", write_png("other.png", other_photo), wait=False)
    editor.open_file("mask", write_png("mask.png", make_box_mask(other_photo)), wait=False)
    wait_until(lambda: editor.page.title() and held_routes)  # handlers run only during a Playwright call
    held_routes[0].continue_()
    editor.wait_until_idle()
    assert_fill_matches_screen(editor, other_photo, [(0.5, 0.45)])


def test_errors_name_controls_and_keep_the_result(editor, photo, write_png, tmp_path):
    editor.draw_stroke(*TOP_STROKE)
    result = assert_fill_matches_screen(editor, photo, [(0.3, 0.15)])

    name = "<img src=x onerror=alert(1)> é `hole`.png"
    editor.open_file("photo", {"name": name, "mimeType": "image/png", "buffer": b"text"})
    expect(editor.error).to_contain_text(f"Cannot open {name}: the file is not a JPEG")
    with (tmp_path / "large.png").open("wb") as file:
        file.truncate(64_000_001)
    editor.open_file("photo", tmp_path / "large.png")
    expect(editor.error).to_contain_text("over the limit of 64 MB")
    inverted_path = write_png("inverted.png", 255 - make_box_mask(photo, 0.5, 0.5, 0.7, 0.7))
    editor.open_file("mask", inverted_path)
    expect(editor.error).to_contain_text("“Hole colour: black”")
    expect(editor.error).not_to_contain_text(re.compile("--|`"))

    stage, message = editor.root.locator("#stage").bounding_box(), editor.error.bounding_box()
    assert message["y"] >= stage["y"] + stage["height"]
    assert np.array_equal(editor.download_pixels(), result)
    expect(editor.root.locator("#comparison")).to_be_visible()

    editor.root.get_by_label("Hole colour").select_option("black")  # the advice works
    editor.open_file("mask", inverted_path)
    assert_fill_matches_screen(editor, result, [(0.6, 0.6)])


def test_a_lost_connection_is_reported_and_loses_nothing(editor, photo):
    page = editor.page
    editor.draw_stroke(*TOP_STROKE)
    result = assert_fill_matches_screen(editor, photo, [(0.3, 0.15)])
    editor.draw_stroke(*BOTTOM_STROKE)
    page.context.set_offline(True)
    editor.press("Fill")
    expect(editor.error).to_contain_text("connection to the server was lost")
    assert np.array_equal(editor.download_pixels(), result)
    page.context.set_offline(False)

    page.route("**/editor/*", lambda route: None)  # no response and no failure, as when packets are dropped
    page.clock.install()
    editor.get_button("Fill").click()
    expect(editor.error).to_be_hidden()
    page.clock.run_for(30_000)
    expect(editor.error).to_contain_text("connection to the server was lost")
    page.unroute("**/editor/*")
    assert_fill_matches_screen(editor, result, [(0.7, 0.8)])


def test_dropped_files_are_opened(editor, other_photo, write_png):
    editor.drop_file("#stage", write_png("café.png", other_photo))
    editor.drop_file("#open-mask", write_png("mask.png", make_box_mask(other_photo)))
    assert_fill_matches_screen(editor, other_photo, [(0.5, 0.45)])
    assert editor.download_file().suggested_filename == "café_filled.png"


def test_a_rotated_12_megapixel_jpeg_is_filled_upright_at_full_size(page, tmp_path):
    exif, path = Image.Exif(), tmp_path / "phone.jpg"
    exif.update({ExifTags.Base.Orientation: 6, ExifTags.Base.Make: "Cam"})
    Image.fromarray(cv2.resize(read_rgb(samples.SCENES["coffee"][0]), (4000, 3000))).save(path, exif=exif)
    editor = Editor(page)
    editor.open_file("photo", path)
    upright = np.asarray(ImageOps.exif_transpose(Image.open(path)))
    path.unlink()  # the page holds its own copy

    editor.draw_stroke(*TOP_STROKE)
    first = assert_fill_matches_screen(editor, upright, [(0.3, 0.15)])
    editor.draw_stroke(*BOTTOM_STROKE)
    assert assert_fill_matches_screen(editor, first, [(0.7, 0.8)]).shape == (4000, 3000, 3)
    assert Image.open(editor.download_file().path()).getexif()[ExifTags.Base.Make] == "Cam"


def test_the_reference_is_optional_and_the_example_one_applies_only_to_the_example(page, write_png, face):
    editor, portrait = Editor(page, "face"), read_rgb(samples.FACE[0])[:400, 74:374]
    editor.press("astronaut")
    example_result = editor.download_pixels()
    assert np.array_equal(example_result, face(*map(read_rgb, (*samples.OCCLUDED_FACE, samples.FACE_REFERENCE))))
    editor.root.get_by_label("Show the landmarks").check()
    expect(editor.root.locator("#landmarks")).to_be_visible()
    assert editor.read_canvas("landmarks").any()

    portrait_path = write_png("portrait.png", portrait)
    editor.open_file("photo", portrait_path)
    expect(editor.root.locator("#reference")).to_be_hidden()
    editor.draw_stroke(*EYES_STROKE)
    result_without_reference = assert_fill_matches_screen(editor, portrait, [(0.5, 0.255)])
    assert editor.read_canvas("landmarks").any()

    editor.open_file("reference", samples.FACE_REFERENCE)
    editor.open_file("photo", portrait_path)  # the user's own reference stays
    expect(editor.root.locator("#reference")).to_be_visible()
    editor.draw_stroke((0.9, 0.9), (0.9, 0.9))
    editor.press("Fill")
    expect(editor.error).to_contain_text(re.compile("no face was found.*“Remove”"))
    editor.press("Undo")
    editor.draw_stroke(*EYES_STROKE)
    assert not np.array_equal(assert_fill_matches_screen(editor, portrait, [(0.5, 0.255)]), result_without_reference)
    editor.press("Undo", "Remove the reference", "Fill")
    assert np.array_equal(editor.download_pixels(), result_without_reference)


def test_the_page_fits_a_phone_and_a_pinch_does_not_paint(browser, url):
    with open_page(browser, url, 390, 660, is_mobile=True, has_touch=True) as page:
        editor = Editor(page)
        editor.press("cat")
        result = editor.download_pixels()
        editor.root.get_by_label("Brush").check()
        editor.root.locator("#mask").tap()
        editor.touch([(0.2, 0.2)], [(0.2, 0.2), (0.8, 0.8)])  # a tap with two fingers
        page.evaluate("scrollTo(0, 1e4)")
        assert_fill_matches_screen(editor, result, [(0.5, 0.5)])
        editor.press("Undo", "Fill")
        expect(editor.root.locator("#photo")).to_be_in_viewport(ratio=0.99)
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        editor.touch([(0.4, 0.4)], *([(0.4 - x, 0.4), (0.6 + x, 0.4)] for x in (0, 0.1, 0.2)))
        assert not editor.read_canvas("mask").any() and page.evaluate("visualViewport.scale") > 1


def test_the_slider_shows_before_on_the_left_and_after_on_the_right(editor, photo):
    editor.draw_stroke((0.1, 0.5), (0.9, 0.5))
    result = assert_fill_matches_screen(editor, photo, [(0.5, 0.5)])
    assert np.array_equal(editor.read_canvas("before")[..., :3], photo)
    assert np.array_equal(editor.read_canvas("after")[..., :3], result)
    box = editor.root.locator("#comparison").bounding_box()
    split = float(editor.root.get_by_label("Before and after").input_value()) / 100
    for _, mask_path in (*samples.SCENES.values(), samples.OCCLUDED_FACE):  # an example's object starts in view
        mask = read_rgb(mask_path)
        assert not mask[:, int(split * mask.shape[1]) :].any()
    for label, fraction in (("Before", 0.25), ("After", 0.9)):
        x, y = box["x"] + fraction * box["width"], box["y"] + box["height"] / 2
        label_box = editor.root.get_by_text(label, exact=True).bounding_box()
        assert abs(label_box["x"] - x) < box["width"] / 4
        script = "(root, point) => root.shadowRoot.elementsFromPoint(...point).map(({id}) => id)"
        visible_ids = [name for name in editor.root.evaluate(script, [x, y]) if name in ("before", "after")]
        assert visible_ids[0] == label.lower()


def test_the_benchmark_tab_keeps_its_results_after_an_error(editor, photo):
    page, status = editor.page, editor.page.get_by_label("Status")
    editor.draw_stroke(*TOP_STROKE)
    page.get_by_role("tab", name="Benchmark").click()
    page.get_by_role("button", name="Measure").click()
    expect(page.get_by_alt_text("Latency chart")).to_be_visible()
    expect(page.locator("#benchmark-table")).to_contain_text("graph")
    page.keyboard.press("Control+Z")  # the hidden editor ignores it

    page.get_by_role("checkbox", name="cpu").uncheck()
    page.get_by_role("button", name="Measure").click()
    expect(status).to_have_value(re.compile("select at least one"))
    page.context.set_offline(True)
    page.get_by_role("button", name="Measure").click()
    expect(status).to_have_value(re.compile("connection to the server was lost"))
    page.context.set_offline(False)
    page.wait_for_timeout(3000)  # Gradio reloads the page 2 s after one of its own requests has failed
    expect(page.locator("#benchmark-table")).to_contain_text("graph")
    expect(page.get_by_alt_text("Latency chart")).to_be_visible()
    assert_fill_matches_screen(Editor(page), photo, [(0.3, 0.15)])  # the editor survives a change of tab
