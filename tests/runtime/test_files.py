import itertools
import struct
import sys
import zlib

import cv2
import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image, ImageCms, ImageOps

from inpaintrt import InputError
from inpaintrt.io.decode import decode_photo, read_photo
from inpaintrt.io.encode import encode_photo, write_photo
from inpaintrt.io.files import FORMAT_BY_SUFFIX
from inpaintrt.io.heif import enable_heif
from inpaintrt.io.photo import Photo
from tests.helpers import assert_cli_error, assert_cli_success, assert_filled, compute_psnr, make_box_mask
from tests.runtime.shared_models import reuse_open_models  # noqa: F401

PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


@pytest.fixture
def fill(tmp_path, photo):
    def run_fill(name, out="out.png", displayed=photo):
        Image.fromarray(make_box_mask(displayed)).save(tmp_path / "mask.png")
        assert_cli_success("fill", tmp_path / name, tmp_path / "mask.png", "-o", tmp_path / out, "--backend", "cpu")
        return tmp_path / out

    return run_fill


@pytest.mark.parametrize("orientation", range(2, 9))
@pytest.mark.parametrize("name", ["in.jpg", "in.tif", "deep.png"])
def test_mask_applies_to_the_photo_as_displayed(tmp_path, photo, fill, orientation, name):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    if name == "deep.png":
        write_photo(Photo(photo.astype(np.uint16) * 257, {"exif": exif.tobytes()}), tmp_path / name)
    else:
        Image.fromarray(photo).save(tmp_path / name, exif=exif)
    with (tmp_path / name).open("rb") as file:
        displayed = np.asarray(ImageOps.exif_transpose(Image.open(file)))
    assert_filled(
        np.asarray(ImageOps.exif_transpose(Image.open(fill(name, displayed=displayed)))),
        displayed,
        make_box_mask(displayed),
    )


@pytest.mark.parametrize("out", ["out.jpg", "out.png", "out.tif", "out.webp", "out.avif", "out.heic"])
def test_metadata_is_kept_without_the_thumbnail(tmp_path, photo, fill, out):
    thumbnail = cv2.imencode(".jpg", photo[::8, ::8])[1].tobytes()
    first = struct.pack("<HHHI4sI", 1, ExifTags.Base.Make, 2, 4, b"Cam\0", 26)
    second = struct.pack("<HHHIIHHIII", 2, 0x201, 4, 1, 56, 0x202, 4, 1, len(thumbnail), 0)
    exif = b"Exif\0\0II*\0\x08\0\0\0" + first + second + thumbnail
    Image.fromarray(photo).save(tmp_path / "in.jpg", exif=exif, icc_profile=PROFILE, dpi=(300, 300))
    assert Image.open(tmp_path / "in.jpg").getexif().get_ifd(ExifTags.IFD.IFD1)

    result = Image.open(path := fill("in.jpg", out))
    assert result.info["icc_profile"] == PROFILE
    assert result.getexif()[ExifTags.Base.Make] == "Cam"
    assert thumbnail[-40:] not in path.read_bytes()
    assert result.info.get("dpi", (result.getexif().get(ExifTags.Base.XResolution),))[0] == pytest.approx(300, abs=0.1)


@pytest.mark.parametrize(("mode", "expected_mode"), [("RGBA", "RGBA"), ("L", "L"), ("LA", "LA"), ("P", "RGB")])
def test_alpha_and_gray_are_kept_and_a_palette_becomes_rgb(tmp_path, photo, fill, mode, expected_mode):
    source = Image.fromarray(np.dstack([photo, photo[..., 1]]) if "A" in mode else photo).convert(mode)
    source.save(tmp_path / "in.png")
    result = Image.open(fill("in.png"))
    assert result.mode == expected_mode
    assert_filled(np.asarray(result), np.asarray(source.convert(expected_mode)), make_box_mask(photo))


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("planes", [0, [0, 1, 2], [0, 1, 2, 1]])
def test_16_bit_photo_keeps_its_depth(tmp_path, photo, fill, suffix, planes):
    deep = (photo.astype(np.uint16) * 255 + np.random.default_rng(0).integers(0, 255, photo.shape, np.uint16))[
        ..., planes
    ]
    deep, read = np.ascontiguousarray(deep), tifffile.imread if suffix == ".tif" else lambda path: cv2.imread(path, -1)
    if suffix == ".tif":
        tifffile.imwrite(tmp_path / "in.tif", deep)
    else:
        cv2.imwrite(tmp_path / "in.png", deep)
    assert_filled(read(fill("in" + suffix, "out" + suffix)), deep, make_box_mask(photo))


def test_16_bit_gray_with_alpha_is_written_exactly(tmp_path, photo):
    deep = photo[..., :2].astype(np.uint16) * 251
    write_photo(Photo(deep), tmp_path / "deep.png")
    assert np.array_equal(cv2.imread(tmp_path / "deep.png", -1)[..., 2:], deep)
    assert np.array_equal(read_photo(tmp_path / "deep.png").pixels, deep)


def build_cmyk_profile(lightness):
    """A profile under which every mix without black ink gives one neutral lightness."""
    table = b"mft1\0\0\0\0\x04\x03\x02\0" + struct.pack(">9i", *(np.eye(3, dtype=int).ravel() << 16))
    table += bytes(range(256)) * 4 + bytes([lightness, 128, 128, 0, 128, 128]) * 8 + bytes(range(256)) * 3
    header = struct.pack(">I4xI4s4s4s12x4s", 144 + len(table), 0x02100000, b"prtr", b"CMYK", b"Lab ", b"acsp")
    return header.ljust(128, b"\0") + struct.pack(">I4sII", 1, b"A2B0", 144, len(table)) + table


def test_cmyk_goes_through_its_profile(tmp_path, photo, fill):
    cmyk = Image.fromarray(photo).convert("CMYK")
    cmyk.save(tmp_path / "plain.jpg", quality=98)
    assert compute_psnr(np.asarray(Image.open(fill("plain.jpg")))[:30], photo[:30]) > 38
    cmyk.save(tmp_path / "tagged.jpg", icc_profile=build_cmyk_profile(128))
    result = Image.open(fill("tagged.jpg"))
    assert "icc_profile" not in result.info
    assert np.abs(np.asarray(result)[:30].astype(int) - 119).max() <= 2  # L* 50 in sRGB


@pytest.mark.parametrize("suffix", [*FORMAT_BY_SUFFIX, ".JPG"])
def test_every_suffix_is_read_and_written_without_visible_loss(tmp_path, photo, fill, suffix):
    enable_heif()
    Image.fromarray(photo).save(
        source := tmp_path / f"café au lait{suffix}", FORMAT_BY_SUFFIX[suffix.lower()], lossless=True
    )
    result, before = Image.open(fill(source.name, "out" + suffix)), np.asarray(Image.open(source))
    assert result.format == FORMAT_BY_SUFFIX[suffix.lower()]
    assert compute_psnr(np.asarray(result)[:30], before[:30]) > (
        99 if result.format in ("PNG", "TIFF", "BMP", "WEBP") else 42
    )


def test_png_named_jpg_is_read_by_content(tmp_path, photo, fill):
    Image.fromarray(photo).save(tmp_path / "in.jpg", "PNG")
    assert_filled(np.asarray(Image.open(fill("in.jpg"))), photo, make_box_mask(photo))


@pytest.mark.parametrize("cause", ["empty", "truncated", "not a JPEG", "animated", "250 megapixels"])
def test_errors_name_the_file_and_write_nothing(tmp_path, photo, cause):
    image, path = Image.fromarray(photo), tmp_path / "bad.png"
    image.save(path, save_all=cause == "animated", append_images=[image.rotate(9)] * (cause == "animated"))
    data = path.read_bytes()
    header = b"IHDR" + struct.pack(">II", 20000, 13000) + data[24:29]
    oversized = data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]
    path.write_bytes(
        {"empty": b"", "truncated": data[:5000], "not a JPEG": b"hello", "animated": data}.get(cause, oversized)
    )
    Image.fromarray(make_box_mask(photo)).save(tmp_path / "mask.png")
    assert_cli_error(f"bad.png.*{cause}", "fill", path, tmp_path / "mask.png", "-o", tmp_path / "out.png")
    assert {file.name for file in tmp_path.iterdir()} == {"bad.png", "mask.png"}


def test_transparency_is_never_dropped(tmp_path, photo):
    Image.fromarray(np.dstack([photo, photo[..., 0]])).save(tmp_path / "in.png")
    Image.fromarray(make_box_mask(photo)).save(tmp_path / "mask.png")
    assert_cli_error("transparency", "fill", tmp_path / "in.png", tmp_path / "mask.png", "-o", tmp_path / "out.jpg")


@pytest.mark.parametrize("name", ["in.png", "in.jpg"])
def test_photo_with_no_hole_is_copied_with_a_note(tmp_path, photo, name):
    Image.fromarray(photo).save(tmp_path / name)
    Image.fromarray(make_box_mask(photo) * 0).save(tmp_path / "mask.png")
    assert (
        "no hole"
        in assert_cli_success("fill", tmp_path / name, tmp_path / "mask.png", "-o", tmp_path / "out" / name).err
    )
    assert (tmp_path / "out" / name).read_bytes() == (tmp_path / name).read_bytes()


@pytest.mark.parametrize(("name", "options"), [("in.webp", {"quality": 80}), ("in.tif", {"compression": "tiff_lzw"})])
def test_compressed_input_stays_compressed(tmp_path, photo, fill, name, options):
    Image.fromarray(photo // 8 * 8).save(source := tmp_path / name, **options)
    output = fill(name, "out" + source.suffix)
    assert output.stat().st_size < 1.6 * source.stat().st_size
    assert compute_psnr(read_photo(output).pixels[:30], read_photo(source).pixels[:30]) > 39


@pytest.mark.parametrize("name", ["in.heic", "in.tif", "in.webp"])
def test_file_with_several_images_is_rejected_and_kept(tmp_path, photo, name):
    enable_heif()
    Image.fromarray(photo).save(path := tmp_path / name, save_all=True, append_images=[Image.fromarray(photo[::-1])])
    Image.fromarray(make_box_mask(photo)).save(tmp_path / "mask.png")
    before = path.read_bytes()
    assert_cli_error("several images", "fill", path, tmp_path / "mask.png", "-o", path)
    assert path.read_bytes() == before


def test_heic_without_its_extra_names_the_install_line(tmp_path, photo, fill, monkeypatch):
    for name in ("in.heic", "in.avif"):
        write_photo(Photo(photo), tmp_path / name)
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    fill("in.avif")
    for source, output in (("in.heic", "out.png"), ("in.avif", "out.heic")):
        assert_cli_error(
            r'pip install "\.\[heic\]"', "fill", tmp_path / source, tmp_path / "mask.png", "-o", tmp_path / output
        )


def test_ambiguous_mask_advice_uses_flags_and_works(tmp_path, photo):
    mask = make_box_mask(photo)
    write_photo(Photo(photo), tmp_path / "in.png")
    write_photo(Photo(np.dstack([photo | 255, ~mask])), tmp_path / "sheet.png")
    arguments = "fill", tmp_path / "in.png", tmp_path / "sheet.png", "-o", tmp_path / "out.png"
    assert_cli_error("--hole black to fill its transparent part", *arguments)
    assert_cli_success(*arguments, "--hole", "black")
    assert_filled(read_photo(tmp_path / "out.png").pixels, photo, mask)


def test_16_bit_pil_image_keeps_its_depth_and_transparent_level(scene, photo):
    image = Image.fromarray(gray := photo[..., 1] * np.uint16(251))
    image.info["transparency"] = 251
    result = scene(image, mask := make_box_mask(photo))
    assert_filled(np.asarray(result), gray, mask)
    assert result.info["transparency"] == 251


def test_repeated_passes_leave_the_other_pixels_exact(tmp_path, photo, fill):
    write_photo(Photo(photo), tmp_path / "0.png")
    names = ["0.png", "1.tif", "2.webp", "3.bmp", "4.png"]
    for source, output in itertools.pairwise(names):
        result = read_photo(fill(source, output)).pixels
    assert_filled(result, photo, make_box_mask(photo))


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (9, 1), (2, 2)])
def test_smallest_photos_keep_their_size(tmp_path, shape):
    image, mask = np.full((*shape, 3), (200, 120, 60), np.uint8), np.zeros(shape, np.uint8)
    mask.flat[1:2] = 255
    write_photo(Photo(image & ~mask[..., None]), tmp_path / "in.png")
    write_photo(Photo(mask), tmp_path / "mask.png")
    assert_cli_success("fill", tmp_path / "in.png", tmp_path / "mask.png", "-o", tmp_path / "out.png")
    assert cv2.absdiff(read_photo(tmp_path / "out.png").pixels, image).max() <= 8


def test_result_does_not_depend_on_an_earlier_call(scene, photo):
    expected = scene(photo, mask := make_box_mask(photo))
    for other in (~photo, photo[:70, :90]):
        scene(other, make_box_mask(other, 0.1, 0.1, 0.8, 0.8))
        assert np.array_equal(scene(photo, mask), expected)


@pytest.mark.parametrize("file_format", dict.fromkeys(FORMAT_BY_SUFFIX.values()))
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_truncated_file_of_any_format_is_rejected(photo, file_format, dtype):
    data = encode_photo(Photo(photo[:48, :64].astype(dtype) * (np.iinfo(dtype).max // 255)), file_format)
    for fraction in (0.1, 0.6, 0.95):
        with pytest.raises(InputError, match=r"^input .*damaged"):
            decode_photo(data[: int(fraction * len(data))], "input")


def test_inverted_mask_error_names_the_flag_that_resolves_it(tmp_path, photo):
    write_photo(Photo(photo), tmp_path / "in.png")
    write_photo(Photo(~(mask := make_box_mask(photo))), tmp_path / "mask.png")
    arguments = "fill", tmp_path / "in.png", tmp_path / "mask.png", "-o", tmp_path / "out.png"
    assert_cli_error("probably inverted: use --hole black", *arguments)
    assert_cli_success(*arguments, "--hole", "black")
    assert_filled(read_photo(tmp_path / "out.png").pixels, photo, mask)
