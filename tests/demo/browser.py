"""A page object for the demo's editor in Chromium."""

import base64
import re
import shutil
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from inpaintrt.io.decode import decode_photo
from tests.demo.helpers import TIMEOUT_SECONDS, decode_pixels

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
expect.set_options(timeout=TIMEOUT_SECONDS * 1000)


@contextmanager
def launch_browser():
    if not CHROMIUM:
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=CHROMIUM) as browser:
        yield browser


@contextmanager
def open_page(browser, url, width=1280, height=950, **options):
    """Yield a page, and then assert that it requested nothing from another host and raised no exception."""
    with browser.new_context(viewport={"width": width, "height": height}, **options) as context:
        page, faults = context.new_page(), []
        page.set_default_timeout(TIMEOUT_SECONDS * 1000)
        foreign_urls = re.compile(f"^(?!{re.escape(url)}/)")
        context.route(foreign_urls, lambda route: faults.append(route.request) or route.abort())
        page.on("pageerror", lambda error: faults.append(error))
        page.goto(url)
        yield page
    assert not faults, faults


class Editor:
    """Selects the tab of `task`. Positions are fractions of the photo's width and height."""

    def __init__(self, page, task="scene"):
        self.page, self.root = page, page.locator(f"inpaint-editor[task={task}]")
        page.get_by_role("tab", name="Remove" if task == "scene" else task.title()).click()
        self.error = self.root.get_by_role("alert")
        self.wait_until_idle()

    def get_button(self, name):
        return self.root.get_by_role("button", name=name, exact=True)

    def wait_until_idle(self):
        expect(self.root).to_have_attribute("aria-busy", "false")

    def press(self, *names):
        for name in names:
            self.get_button(name).click()
            self.wait_until_idle()

    def open_file(self, kind, path, wait=True):
        with self.page.expect_file_chooser() as chooser:
            self.get_button(f"Open a {kind}").click()
        chooser.value.set_files(path)
        if wait:
            self.wait_until_idle()

    def drop_file(self, selector, path):
        """Drop through the browser's own input pipeline, as a file manager does."""
        box = self.root.locator(selector).bounding_box()
        session = self.page.context.new_cdp_session(self.page)
        position = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
        data = {"items": [], "files": [str(path)], "dragOperationsMask": 1}
        self.page.evaluate("void (window.dropped = new Promise((resolve) => addEventListener('drop', resolve)))")
        for event_type in ("dragEnter", "dragOver", "drop"):
            session.send("Input.dispatchDragEvent", {"type": event_type, "data": data} | position)
        self.page.evaluate("window.dropped.then(() => null)")
        self.wait_until_idle()

    def get_page_position(self, position):
        box = self.root.locator("#mask").bounding_box()
        return box["x"] + box["width"] * position[0], box["y"] + box["height"] * position[1]

    def draw_stroke(self, start, end, tool="Brush"):
        self.root.get_by_label(tool).check()
        self.root.locator("#mask").scroll_into_view_if_needed()
        self.page.mouse.move(*self.get_page_position(start))
        self.page.mouse.down()
        self.page.mouse.move(*self.get_page_position(end), steps=3)
        self.page.mouse.up()

    def touch(self, *steps):
        """Each of `steps` lists every finger's position. The fingers lift after the last."""
        self.root.locator("#mask").scroll_into_view_if_needed()
        session, finger_count = self.page.context.new_cdp_session(self.page), 0
        for positions in (*steps, ()):
            points = [dict(zip("xy", self.get_page_position(x), strict=True), id=i) for i, x in enumerate(positions)]
            event_type = "touchStart" if len(points) > finger_count else "touchMove" if points else "touchEnd"
            session.send("Input.dispatchTouchEvent", {"type": event_type, "touchPoints": points})
            finger_count = len(points)

    def read_canvas(self, canvas_id):
        url = self.root.locator(f"#{canvas_id}").evaluate("canvas => canvas.toDataURL()")
        return decode_pixels(base64.b64decode(url.partition(",")[2]))

    def read_visible_hole(self, shape):
        """The mask on screen, as booleans of `shape`."""
        return cv2.resize(self.read_canvas("mask")[..., 3], shape[1::-1], interpolation=cv2.INTER_AREA) > 127

    def download_file(self):
        with self.page.expect_download() as download:
            self.get_button("Download").click()
        return download.value

    def download_pixels(self):
        """Return the downloaded pixels, after asserting that the editor shows the same image."""
        pixels = decode_photo(Path(self.download_file().path()).read_bytes(), "the download").pixels
        visible = self.read_canvas("photo")[..., : pixels.shape[2]]
        assert np.array_equal(visible, cv2.resize(pixels, visible.shape[1::-1], interpolation=cv2.INTER_AREA))
        return pixels
