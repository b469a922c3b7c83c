import io
import struct
from xml.etree import ElementTree

import numpy as np
import pillow_heif
import pytest
import tifffile
from imagecodecs import avif_decode, avif_encode
from PIL import Image, ImageCms, ImageOps, IptcImagePlugin
from PIL.ExifTags import GPS, IFD
from PIL.ExifTags import Base as Tag
from PIL.PngImagePlugin import PngInfo

from inpaintrt import InputError
from inpaintrt.io.decode import decode_photo
from inpaintrt.io.encode import encode_photo
from inpaintrt.io.heif import enable_heif
from inpaintrt.io.photo import Photo
from tests.helpers import compute_psnr

TEXT = "© José 東京".encode()
COLOR = np.full((32, 32, 3), (200, 100, 50), np.uint8)
P3_COLOR_IN_SRGB = (215, 93, 31)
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
        return save_png(COLOR, cICP=bytes([primaries, transfer, 0, 1]))
    if file_format == "AVIF":
        return bytes(avif_encode(COLOR, level=95, primaries=primaries, transfer=transfer, matrix=6))
    return save_image(COLOR, "HEIF", quality=95, color_primaries=primaries, transfer_characteristics=transfer)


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
    metadata = decode_photo(save_image(COLOR, "JPEG", exif=exif_bytes, dpi=(300, 300)), "input").metadata
    data = transcode(encode_photo(Photo(COLOR.astype(dtype), metadata), file_format), file_format)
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
        decode_photo(save_image(COLOR, file_format, exif=b"Exif\0\0not a header"), "input").pixels.shape == COLOR.shape
    )


@pytest.mark.parametrize("source_format", ["PNG", "AVIF", "HEIF"])
@pytest.mark.parametrize("file_format", ["JPEG", "PNG", "TIFF", "WEBP", "BMP"])
def test_display_p3_looks_the_same_in_every_format(source_format, file_format):
    result = transcode(save_with_code_points(source_format, 12, 13), file_format)
    assert render_srgb(result) == pytest.approx(P3_COLOR_IN_SRGB, abs=4)


@pytest.mark.parametrize("source_format", ["PNG", "AVIF", "HEIF"])
def test_hdr_code_points_are_kept_or_the_format_is_rejected(source_format):
    source = save_with_code_points(source_format, 9, 16)
    assert b"cICP\x09\x10\x00\x01" in transcode(source, "PNG")
    for file_format in ("AVIF", "HEIF"):
        assert b"colrnclx\x00\x09\x00\x10" in (data := transcode(source, file_format))
        assert np.abs(decode_photo(data, "output").pixels.astype(int) - COLOR).max() <= 4
    with pytest.raises(InputError, match=r"HDR.*\.png"):
        transcode(source, "JPEG")


def test_png_gamma_and_chromaticities_are_kept():
    source = save_png(COLOR, gAMA=struct.pack(">I", 45455), cHRM=P3_CHROMATICITY)
    assert Image.open(io.BytesIO(transcode(source, "PNG"))).info == Image.open(io.BytesIO(source)).info
    assert render_srgb(transcode(source, "TIFF")) == pytest.approx(P3_COLOR_IN_SRGB, abs=8)  # gamma 2.2 is not sRGB


@pytest.mark.parametrize("pixels", [COLOR[..., 1], COLOR[..., [1, 1, 1]]])
@pytest.mark.parametrize("file_format", ["JPEG", "WEBP", "BMP"])
def test_linear_png_looks_the_same_in_other_formats(pixels, file_format):
    result = transcode(save_png(pixels, gAMA=struct.pack(">I", 100_000)), file_format)
    assert render_srgb(result) == pytest.approx((168,) * 3, abs=2)  # 100 / 255 through the sRGB curve


def test_srgb_pixels_stay_exact_in_bmp(photo):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    assert np.array_equal(decode_photo(encode_photo(Photo(photo, {"icc_profile": profile}), "BMP"), "x").pixels, photo)


def make_xmp(attributes="", elements=""):
    prefixes = "".join(f' xmlns:{prefix}="urn:{prefix}"' for prefix in ("rdf", "dc", "xmp", "tiff", "GImage"))
    properties = f'xmp:Rating="4"{attributes}>{elements}<dc:rights>{TEXT.decode()}</dc:rights>'
    return f"<rdf:RDF{prefixes}><rdf:Description {properties}</rdf:Description></rdf:RDF>".encode()


def make_iptc_dataset(number, value):
    return struct.pack(">BBBH", 0x1C, 2, number, len(value)) + value


def save_jpeg_with_descriptions(pixels):
    thumbnail = "<xmp:Thumbnails><rdf:Alt>\n<rdf:li>THUMBNAIL</rdf:li></rdf:Alt></xmp:Thumbnails>"
    xmp = make_xmp(' tiff:Orientation="6" GImage:Data="THUMBNAIL"', thumbnail + "<GImage:Mime/>")
    iptc = make_iptc_dataset(202, b"THUMBNAIL") + make_iptc_dataset(116, TEXT)
    segment = b"Photoshop 3.0\0" + b"8BIM\4\4\0\0" + struct.pack(">I", len(iptc)) + iptc
    return save_image(pixels, "JPEG", xmp=xmp, extra=b"\xff\xed" + struct.pack(">H", len(segment) + 2) + segment)


@pytest.mark.parametrize("file_format", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF", "HEIF"])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_xmp_and_iptc_are_kept_without_thumbnails_or_a_second_rotation(file_format, dtype):
    photo = decode_photo(save_jpeg_with_descriptions(COLOR[:16]), "input")
    data = transcode(encode_photo(Photo(photo.pixels.astype(dtype), photo.metadata), file_format), file_format)
    assert b"THUMBNAIL" not in data and b"THUMBNAIL".hex().encode() not in data
    assert Image.open(io.BytesIO(data)).info["xmp"] == make_xmp()
    assert ElementTree.fromstring(make_xmp()).findtext(".//{urn:dc}rights") == TEXT.decode()
    result = Image.open(io.BytesIO(transcode(data, "JPEG")))
    assert IptcImagePlugin.getiptcinfo(result) == {(2, 116): TEXT}
    assert ImageOps.exif_transpose(result).size == (16, 32)


def test_tiff_iptc_stored_as_longs_is_kept():
    iptc = make_iptc_dataset(116, b"Ann Lee")
    tifffile.imwrite(file := io.BytesIO(), COLOR, extratags=[(33723, "I", 3, struct.unpack("<3I", iptc))])
    assert decode_photo(file.getvalue(), "input").metadata["iptc"] == iptc


def test_png_text_and_jpeg_comments_are_kept():
    info = PngInfo()
    info.add_text("Copyright", TEXT.decode())
    png, jpeg = save_image(COLOR, "PNG", pnginfo=info), save_image(COLOR, "JPEG", comment=TEXT)
    assert Image.open(io.BytesIO(transcode(png, "PNG"))).info["Copyright"] == TEXT.decode()
    assert Image.open(io.BytesIO(transcode(jpeg, "JPEG"))).info["comment"] == TEXT


def save_deep_image(samples, file_format, bit_depth, pixel_format="yuv420", **options):
    if file_format == "AVIF":
        pixel_format = pixel_format if samples.ndim == 3 else None
        return bytes(avif_encode(samples, 98, speed=10, bitspersample=bit_depth, pixelformat=pixel_format, **options))
    mode, data = "I" if samples.ndim == 2 else "RGBA"[: samples.shape[2]], (samples << 16 - bit_depth).tobytes()
    file = io.BytesIO()
    pillow_heif.encode(f"{mode};16", samples.shape[1::-1], data, file, bit_depth=bit_depth, quality=95, **options)
    return file.getvalue()


def read_deep_samples(data, file_format):
    if file_format == "AVIF":
        return avif_decode(data)
    return np.asarray(pillow_heif.open_heif(data, convert_hdr_to_8bit=False, hdr_to_16bit=False))


@pytest.mark.parametrize("source_format", ["AVIF", "HEIF"])
@pytest.mark.parametrize("bit_depth", [10, 12])
@pytest.mark.parametrize("channel_count", [1, 3, 4])
def test_deep_avif_and_heic_keep_their_depth(source_format, bit_depth, channel_count):
    level_step = 2 ** (bit_depth - 8)
    ramp = np.linspace(0, 8, 64)[:, None, None] + np.full((64, 48, 1), 0) + (200, 100, 50, 150)[:channel_count]
    source = save_deep_image((ramp.squeeze() * level_step).astype(np.uint16), source_format, bit_depth)
    expected = read_deep_samples(source, source_format).astype(int)
    for file_format in ("AVIF", "HEIF"):
        result = read_deep_samples(transcode(source, file_format), file_format)
        assert result.shape == expected.shape and np.abs(result - expected).mean() < level_step / 3
        assert len(np.unique(np.atleast_3d(result)[..., 0])) > 18  # 8 bits would leave 9
    deep_png = decode_photo(transcode(source, "PNG"), "output").pixels
    assert np.array_equal(deep_png >> 16 - bit_depth, expected)


def test_deep_avif_keeps_its_full_chroma_and_hdr_code_points(photo):
    source = save_deep_image(photo[:32, :32] * np.uint16(4), "AVIF", 10, "yuv444", primaries=9, transfer=16, matrix=9)
    result = transcode(source, "AVIF")
    assert np.array_equal(avif_decode(result), avif_decode(source))
    for data in (result, transcode(source, "HEIF")):
        assert b"colrnclx\x00\x09\x00\x10" in data


@pytest.mark.parametrize("file_format", ["AVIF", "HEIF"])
def test_deep_photo_is_rotated_once(photo, file_format):
    exif = Image.Exif()
    exif[Tag.Orientation] = 6
    data = encode_photo(Photo(photo * np.uint16(257), {"exif": exif.tobytes()}), file_format)
    expected = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(data))))
    assert expected.shape == (160, 120, 3)
    for source in (data, transcode(data, file_format)):
        assert compute_psnr(decode_photo(source, "input").pixels / 257, expected) > 35
