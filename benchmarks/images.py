"""The docs' images, unretouched, from the shipped models and samples."""

from pathlib import Path

import cv2
import numpy as np

from inpaintrt import Inpainter, samples
from inpaintrt.arrays import Array, crop_center_square
from inpaintrt.io.decode import read_rgb
from inpaintrt_train.evaluation.sheets import make_contact_sheet, save_sheet
from tests.demo.browser import Editor, launch_browser, open_page
from tests.helpers import start_server

IMAGE_DIRECTORY = Path(__file__).parents[1] / "docs/images"


def _draw_outline(photo: Array, mask: Array) -> Array:
    outlines = cv2.findContours(cv2.extractChannel(mask, 0), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
    return cv2.drawContours(photo.copy(), outlines, -1, (255, 0, 128), 1)


def _draw_failures(scene: Inpainter, face: Inpainter) -> Array:
    coffee, cat = (read_rgb(samples.SCENES[name][0]) for name in ("coffee", "cat"))
    portrait, reference = read_rgb(samples.FACE[0])[20:240, 114:334], read_rgb(samples.FACE_REFERENCE)
    cases = [
        (scene, coffee, (330, 200, 440, 340), None),
        (scene, cat, (130, 80, 215, 150), None),
        (face, portrait, (72, 66, 150, 140), cv2.blur(reference, (5, 5))),
    ]
    columns = []
    for inpaint, photo, (left, top, right, bottom), case_reference in cases:
        mask = cv2.rectangle(np.zeros(photo.shape[:2], np.uint8), (left, top), (right, bottom), (255,), -1)
        images = _draw_outline(photo, mask), inpaint(photo, mask, case_reference)
        columns.append([crop_center_square(image, 300) for image in images])
    return make_contact_sheet(list(zip(*columns, strict=True)))


def _capture_demo(output_directory: Path) -> None:
    with start_server("demo") as url, launch_browser() as browser:
        with open_page(browser, url, 1180, 880) as page:
            editor = Editor(page)
            editor.press("rocket")
            editor.draw_stroke((0.7, 0.3), (0.7, 0.85))
            editor.root.get_by_label("Before and after").fill("60")
            page.screenshot(path=IMAGE_DIRECTORY / "demo.jpg", full_page=True)
        with open_page(browser, url, 390, 880) as page:
            Editor(page, "face").press("astronaut")
            page.screenshot(path=output_directory / "phone.png", full_page=True)


def run_benchmark(data_directory: Path | None, output_directory: Path) -> list[str]:
    """Rewrite docs/images and return its file names. A phone screenshot goes to `output_directory`."""
    scene, face = Inpainter("scene", "cpu"), Inpainter("face", "cpu")
    photo, mask = map(read_rgb, samples.SCENES["rocket"])
    save_sheet(
        make_contact_sheet([[_draw_outline(photo, mask), scene(photo, mask)]]), IMAGE_DIRECTORY / "before-after.jpg"
    )
    save_sheet(_draw_failures(scene, face), IMAGE_DIRECTORY / "failures.jpg")
    _capture_demo(output_directory)
    return sorted(path.name for path in IMAGE_DIRECTORY.iterdir())
