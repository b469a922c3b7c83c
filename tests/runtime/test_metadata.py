import io
import struct

import numpy as np
import pytest
from imagecodecs import avif_encode
from PIL import Image, ImageCms
from PIL.ExifTags import GPS, IFD
from PIL.ExifTags import Base as Tag
from PIL.PngImagePlugin import PngInfo

from inpaintrt import InputError
from inpaintrt.io.decode import decode_photo
from inpaintrt.io.encode import encode_photo
from inpaintrt.io.heif import enable_heif
from inpaintrt.io.photo import Photo

TEXT = "© José 東京".encode()
COLOUR = np.full((32, 32, 3), (200, 100, 50), np.uint8)
P3_COLOUR_IN_SRGB = (215, 93, 31)
P3_CHROMATICITY = struct.pack(">8I", 31270, 32900, 68000, 32000, 26500, 69000, 15000, 6000)


def save_image(pixels, file_format, **options):
    enable_heif()
    Image.fromarray(pixels).save(file := io.BytesIO(), file_format, **options)
    return file.getvalue()


def save_png(pixels, **chunks):
    info = PngInfo()
    for chunk_type, payload in chunks.items():
        info.add(chunk_type.encode(), payload)
    return save_image(pixels, "PNG", pnginfo=info)


def save_with_code_points(file_format, primaries, transfer):
    if file_format == "PNG":
        return save_png(COLOUR, cICP=bytes([primaries, transfer, 0, 1]))
    if file_format == "AVIF":
        return bytes(avif_encode(COLOUR, level=95, primaries=primaries, transfer=transfer, matrix=6))
    return save_image(COLOUR, "HEIF", quality=95, color_primaries=primaries, transfer_characteristics=transfer)


def transcode(data, file_format):
    return encode_photo(decode_photo(data, "input"), file_format)


def render_srgb(data):
    """The centre pixel as a colour-managed viewer shows it."""
    image = Image.open(io.BytesIO(data))
    if profile := image.info.get("icc_profile"):
        image = ImageCms.profileToProfile(image, io.BytesIO(profile), ImageCms.createProfile("sRGB"), outputMode="RGB")
    return image.convert("RGB").getpixel((16, 16))


@pytest.mark.parametrize("file_format", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF", "HEIF"])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_exif_text_and_directories_are_kept(file_format, dtype):
    exif = Image.Exif()
    exif.update({Tag.Copyright: TEXT, IFD.Exif: {Tag.LensModel: "LENS-" * 3}, IFD.GPSInfo: {GPS.GPSLatitudeRef: "N"}})
    exif_bytes = exif.tobytes().replace(b"LENS-" * 3, TEXT)
    metadata = decode_photo(save_image(COLOUR, "JPEG", exif=exif_bytes, dpi=(300, 300)), "input").metadata
    data = transcode(encode_photo(Photo(COLOUR.astype(dtype), metadata), file_format), file_format)
    result = Image.open(io.BytesIO(data)).getexif()
    assert result[Tag.Copyright].encode("latin-1") == TEXT
    assert result.get_ifd(IFD.Exif)[Tag.LensModel].encode("latin-1") == TEXT
    assert result.get_ifd(IFD.GPSInfo)[GPS.GPSLatitudeRef] == "N"


@pytest.mark.parametrize("trailer", ["", "\n", "\0", "0", "\nnot hexadecimal"])
def test_png_exif_text_may_have_trailing_bytes(photo, trailer):
    exif, info = Image.Exif(), PngInfo()
    exif.update({Tag.Orientation: 6, Tag.Make: "Camera"})
    info.add_text("Raw profile type exif", f"\nexif\n{len(exif.tobytes()):8}\n{exif.tobytes().hex()}{trailer}")
    result = decode_photo(save_image(photo, "PNG", pnginfo=info), "input")
    assert np.array_equal(result.pixels, np.rot90(photo, -1))
    assert b"Camera" in result.metadata["exif"]


@pytest.mark.parametrize("file_format", ["PNG", "JPEG", "WEBP"])
def test_unparsable_exif_does_not_fail_decoding(file_format):
    assert (
        decode_photo(save_image(COLOUR, file_format, exif=b"Exif\0\0not a header"), "input").pixels.shape
        == COLOUR.shape
    )


@pytest.mark.parametrize("source_format", ["PNG", "AVIF", "HEIF"])
@pytest.mark.parametrize("file_format", ["JPEG", "PNG", "TIFF", "WEBP", "BMP"])
def test_display_p3_looks_the_same_in_every_format(source_format, file_format):
    result = transcode(save_with_code_points(source_format, 12, 13), file_format)
    assert render_srgb(result) == pytest.approx(P3_COLOUR_IN_SRGB, abs=4)


@pytest.mark.parametrize("source_format", ["PNG", "AVIF", "HEIF"])
def test_hdr_code_points_are_kept_or_the_format_is_rejected(source_format):
    source = save_with_code_points(source_format, 9, 16)
    assert b"cICP\x09\x10\x00\x01" in transcode(source, "PNG")
    for file_format in ("AVIF", "HEIF"):
        assert b"colrnclx\x00\x09\x00\x10" in (data := transcode(source, file_format))
        assert np.abs(decode_photo(data, "output").pixels.astype(int) - COLOUR).max() <= 4
    with pytest.raises(InputError, match=r"HDR.*\.png"):
        transcode(source, "JPEG")


def test_png_gamma_and_chromaticities_are_kept():
    source = save_png(COLOUR, gAMA=struct.pack(">I", 45455), cHRM=P3_CHROMATICITY)
    assert Image.open(io.BytesIO(transcode(source, "PNG"))).info == Image.open(io.BytesIO(source)).info
    assert render_srgb(transcode(source, "TIFF")) == pytest.approx(P3_COLOUR_IN_SRGB, abs=8)  # gamma 2.2 is not sRGB


@pytest.mark.parametrize("pixels", [COLOUR[..., 1], COLOUR[..., [1, 1, 1]]])
@pytest.mark.parametrize("file_format", ["JPEG", "WEBP", "BMP"])
def test_linear_png_looks_the_same_in_other_formats(pixels, file_format):
    result = transcode(save_png(pixels, gAMA=struct.pack(">I", 100_000)), file_format)
    assert render_srgb(result) == pytest.approx((168,) * 3, abs=2)  # 100 / 255 through the sRGB curve


def test_srgb_pixels_stay_exact_in_bmp(photo):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    assert np.array_equal(decode_photo(encode_photo(Photo(photo, {"icc_profile": profile}), "BMP"), "x").pixels, photo)
