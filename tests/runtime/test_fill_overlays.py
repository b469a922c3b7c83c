"""`fill` with --text and --save-mask."""

from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image

import inpaintrt
from inpaintrt.io.decode import read_photo, read_rgb
from inpaintrt.io.masks import dilate_hole
from inpaintrt.text import TextFinder
from tests.helpers import assert_cli_error, assert_cli_success, assert_filled, compute_psnr, make_box_mask
from tests.overlays import ColorFinder, draw_text
from tests.runtime import test_text
from tests.video import decode_rgb, read_frames, write_video

MODEL = "--model", "scene-edge"


@pytest.fixture(autouse=True)
def write_inputs(photo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(vars(inpaintrt), "TextFinder", ColorFinder)
    Path("photos/trip").mkdir(parents=True)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(draw_text(photo))).save("photos/trip/stamped.png", exif=exif)
    Image.fromarray(photo).save("photos/plain.jpg")
    Image.fromarray(~make_box_mask(photo)[::2, ::2]).save("inverted.png")


def test_a_mask_and_the_text_in_the_region_add_up_and_the_saved_mask_gives_the_same_photo(photo):
    source, options = "photos/trip/stamped.png", ("--hole", "black", "--text", "--region", "0,90,40,500", "--grow", 2)
    assert_cli_success("fill", source, "inverted.png", *options, "--save-mask", "saved.png", "-o", "a.png", *MODEL)
    text_mask = ColorFinder()(draw_text(photo), (0, 90, 40, 120))
    expected = dilate_hole(text_mask | make_box_mask(photo), 2) * 255
    assert text_mask.any() and np.array_equal(read_photo(Path("saved.png")).pixels, expected)
    assert_filled(read_rgb(Path("a.png")), draw_text(photo), expected)
    assert_cli_success("fill", source, "saved.png", "-o", "b.png", *MODEL)
    assert Path("a.png").read_bytes() == Path("b.png").read_bytes()


@pytest.mark.parametrize("directory", ["masks", "photos"])
def test_a_directory_saves_masks_that_pair_again_and_copies_photos_without_text(directory):
    for _ in range(2):  # the second run must not take the masks for photos
        result = assert_cli_success("fill", "photos", "--text", "--save-mask", directory, "-o", "a", *MODEL)
    assert "plain.jpg: no text was found, so the photo is unchanged" in result.err and "filled 2 photos" in result.err
    assert Path("a/plain.jpg").read_bytes() == Path("photos/plain.jpg").read_bytes()
    assert not ColorFinder()(read_rgb(Path("a/trip/stamped.png"))).any()
    assert_cli_success("fill", "photos", directory, "-o", "b", *MODEL)
    assert all(Path("a", x).read_bytes() == Path("b", x).read_bytes() for x in ("plain.jpg", "trip/stamped.png"))


def test_both_commands_remove_letters_with_the_shipped_network(monkeypatch):
    monkeypatch.setitem(vars(inpaintrt), "TextFinder", TextFinder)
    frames = test_text.make_pan(4)
    subtitled, (is_text, *_) = zip(*(test_text.draw_text(frame, test_text.FIRST) for frame in frames), strict=True)
    Image.fromarray(subtitled[-1]).save("frame.png")
    assert_cli_success("fill", "frame.png", "--text", "-o", "out.png", *MODEL)
    assert_cli_success("video", write_video("in.mp4", subtitled), "--text", "-o", "out.mp4", *MODEL)
    for result in (read_rgb(Path("out.png")), decode_rgb(read_frames("out.mp4")[-1])):
        assert compute_psnr(result[is_text], frames[-1][is_text]) > 18


def test_a_saved_mask_over_90_percent_names_the_option_that_reads_it():
    options = "--hole", "black", "--grow", 58, "--save-mask", "saved.png"
    result = assert_cli_success("fill", "photos/plain.jpg", "inverted.png", *options, "-o", "a.png", *MODEL)
    assert "saved.png is over 90% hole, so pass it back with --hole white" in result.err
    assert_cli_success("fill", "photos/plain.jpg", "saved.png", "--hole", "white", "-o", "b.png", *MODEL)
    assert Path("a.png").read_bytes() == Path("b.png").read_bytes()


@pytest.mark.parametrize(
    ("cause", "arguments"),
    [
        ("--save-mask must be lossless", "photos/plain.jpg --text --save-mask saved.jpg -o out.png"),
        ("would both be written to out.png", "photos/plain.jpg --text --save-mask out.png -o out.png"),
        ("would overwrite the input", "photos/plain.jpg inverted.png --save-mask inverted.png -o out.png"),
        ("would overwrite the input", "inverted.png --text --save-mask inverted.png -o out.png"),
        ("would both be written", "inverted.png --text --save-mask inverted.png -o inverted.png"),
        ("--save-mask must be one too", "photos --text --save-mask inverted.png -o out"),
        ("--region limits --text", "photos/plain.jpg inverted.png --region 0,0,9,9 -o out.png"),
        ("X0 < X1", "photos/plain.jpg --text --region 9,0,9,9 -o out.png"),
        ("--hole applies to a MASK", "photos/plain.jpg --text --hole black -o out.png"),
    ],
)
def test_an_error_writes_nothing(cause, arguments):
    contents = {path: path.read_bytes() for path in Path().rglob("*.*")}
    assert_cli_error(cause, "fill", *arguments.split(), *MODEL)
    assert {path: path.read_bytes() for path in Path().rglob("*.*")} == contents
