"""TIFF. Only tifffile decodes it: Pillow narrows 16-bit colour, and OpenCV leaves planar images uninitialised."""

import io
import math
import zlib
from dataclasses import replace

import numpy as np
from PIL import Image
from PIL.ExifTags import Base as Tag
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG, PREDICTOR, TIFF, TiffFile, TiffPage

from inpaintrt.arrays import Array, count_channels, to_8bit
from inpaintrt.errors import InputError
from inpaintrt.io.color import convert_to_srgb
from inpaintrt.io.metadata import build_exif, create_photo
from inpaintrt.io.photo import Metadata, Photo, check_image_count, check_pixel_count

_COLOR_SAMPLES_BY_PHOTOMETRIC: dict[int, int] = {
    **dict.fromkeys((PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.PALETTE), 1),
    **dict.fromkeys((PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR, PHOTOMETRIC.CIELAB), 3),
    PHOTOMETRIC.SEPARATED: 4,
}
_MAX_SAMPLES = 5  # CMYK and alpha. Further samples count towards the pixel limit
_TAG_BY_INFO_KEY = {"icc_profile": Tag.InterColorProfile, "xmp": Tag.XMLPacket, "iptc": Tag.IPTCNAA}
_INCHES_BY_UNIT = {2: 1.0, 3: 1 / 2.54}


def decode_tiff(data: bytes, name: str, max_pixels: int) -> Photo:
    """Decode the file's one full-resolution page as a viewer shows it.

    Raises:
        InputError: The file has several pages, is too large or has an unsupported layout.
        ValueError: The file is damaged. tifffile and its codecs raise other types too.
    """
    with TiffFile(io.BytesIO(data)) as file:
        pages = [page for page in file.pages if isinstance(page, TiffPage) and not page.is_reduced]
        if not pages:
            raise ValueError("it has no full-resolution page")
        page = pages[0]
        check_image_count(len(pages) * page.imagedepth, name)
        _check_layout(page, len(data), name, max_pixels)
        # [planes, depth, H, W, interleaved samples], of which the first or the last is 1
        samples = np.moveaxis(page.asarray(squeeze=False)[:, 0], 0, -1).reshape(page.imagelength, page.imagewidth, -1)
        exif, info = Image.Exif(), {key: page.tags.valueof(tag) for key, tag in _TAG_BY_INFO_KEY.items()}
        exif.bigtiff, exif.endian = file.is_bigtiff, file.byteorder
        exif.load_from_fp(io.BytesIO(data), page.offset)

    color = _decode_color(page, samples, info, name)
    pixels = _attach_alpha(page, color, samples, name)
    pixels = np.ascontiguousarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    photo = create_photo(pixels, info | _read_resolution(exif), exif)
    return replace(photo, format="TIFF", encoder_options={"compress": page.compression != COMPRESSION.NONE})


def encode_tiff(pixels: Array, metadata: Metadata, compress: bool = False) -> bytes:
    """Encode one strip after Pillow's tag directory, since tifffile cannot write EXIF and GPS directories."""
    channel_count = count_channels(pixels)
    strip = pixels.astype(pixels.dtype.newbyteorder("<"), order="C")
    if compress:
        strip[:, 1:] -= pixels[:, :-1]
    payload = zlib.compress(strip.data, 1) if compress else strip.tobytes()
    tags = build_exif(metadata)
    tags.endian = "<"
    tags.update({
        Tag.ImageWidth: pixels.shape[1],
        Tag.ImageLength: pixels.shape[0],
        Tag.BitsPerSample: (8 * pixels.itemsize,) * channel_count,
        Tag.SamplesPerPixel: channel_count,
        Tag.PhotometricInterpretation: int(PHOTOMETRIC.RGB if channel_count > 2 else PHOTOMETRIC.MINISBLACK),
        Tag.Compression: int(COMPRESSION.ADOBE_DEFLATE if compress else COMPRESSION.NONE),
        Tag.RowsPerStrip: pixels.shape[0],
        Tag.StripOffsets: 0,  # from the end of the directory
        Tag.StripByteCounts: len(payload),
    })  # fmt: skip
    if compress:
        tags[Tag.Predictor] = int(PREDICTOR.HORIZONTAL)
    if channel_count in (2, 4):
        tags[Tag.ExtraSamples] = int(EXTRASAMPLE.UNASSALPHA)
    tags.update({tag: metadata[key] for key, tag in _TAG_BY_INFO_KEY.items() if metadata.get(key)})
    return tags.tobytes().removeprefix(b"Exif\0\0") + payload


def _check_layout(page: TiffPage, file_size: int, name: str, max_pixels: int) -> None:
    for sample_count in (page.size, math.prod(page.chunks)):  # a tile may be larger than the image
        check_pixel_count(sample_count // min(page.samplesperpixel, _MAX_SAMPLES), name, max_pixels)
    if page.dtype is None or page.dtype.kind not in "bui":
        raise InputError(f"{name} has floating-point or unknown pixels: save it with 8 or 16 bits per channel")
    is_supported = page.samplesperpixel >= _COLOR_SAMPLES_BY_PHOTOMETRIC.get(page.photometric, math.inf)
    if not is_supported or not isinstance(page.bitspersample, int):
        raise InputError(f"{name} has an unsupported TIFF layout ({page.photometric!r}): save it as RGB or grey")
    if page.compression not in TIFF.DECOMPRESSORS:
        raise InputError(f"{name} has a compression that imagecodecs lacks ({page.compression!r}): save it with LZW")
    ends = [offset + count for offset, count in zip(page.dataoffsets, page.databytecounts, strict=True)]
    if not page.size or len(ends) < math.prod(page.chunked) or max(ends) > file_size:
        raise ValueError("some of its strips or tiles are missing")


def _scale_samples(page: TiffPage, samples: Array, name: str) -> Array:
    """Convert to the full range of uint8 or uint16."""
    bit_count = page.bitspersample
    if samples.dtype in (np.uint8, np.uint16) and bit_count == 8 * samples.itemsize:
        return samples
    if samples.dtype.kind == "i" or bit_count > 16:  # these have no standard white level, so the values are kept
        if samples.min() < 0 or samples.max() > 65535:
            raise InputError(f"{name} has values outside 0 to 65535: save it with 8 or 16 bits per channel")
        return samples.astype(np.uint8 if bit_count <= 8 else np.uint16)
    dtype = np.uint8 if bit_count <= 8 else np.uint16
    return np.rint(samples * np.float32(np.iinfo(dtype).max / (2**bit_count - 1))).astype(dtype)


def _decode_color(page: TiffPage, samples: Array, info: Metadata, name: str) -> Array:
    """Return [H,W,1] grey or [H,W,3] RGB. A profile that was applied is removed from `info`."""
    photometric = PHOTOMETRIC(page.photometric)
    if photometric == PHOTOMETRIC.PALETTE:
        palette = np.asarray(page.colormap).T
        palette = palette >> 8 if palette.max() > 255 else palette
        return palette.astype(np.uint8).take(samples[..., 0], axis=0)
    color = _scale_samples(page, samples[..., : _COLOR_SAMPLES_BY_PHOTOMETRIC[photometric]], name)
    if photometric == PHOTOMETRIC.MINISWHITE:
        return ~color
    is_jpeg = page.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG) and page.planarconfig == PLANARCONFIG.CONTIG
    if photometric in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB) or (photometric == PHOTOMETRIC.YCBCR and is_jpeg):
        return color

    mode = {PHOTOMETRIC.SEPARATED: "CMYK", PHOTOMETRIC.YCBCR: "YCbCr", PHOTOMETRIC.CIELAB: "LAB"}[photometric]
    if mode == "YCbCr" and (levels := page.tags.valueof("ReferenceBlackWhite")) and levels[0]:
        raise InputError(f"{name} has limited-range YCbCr pixels: save it as RGB")
    if mode == "LAB" and color.dtype == np.uint16:
        color = (color >> 8).astype(np.uint8)  # two of its channels are signed
    image = Image.frombytes(mode, (page.imagewidth, page.imagelength), to_8bit(color).tobytes())
    profile = info.pop("icc_profile") if mode != "YCbCr" else None
    return convert_to_srgb(image, profile) if profile and mode == "CMYK" else np.asarray(image.convert("RGB"))


def _attach_alpha(page: TiffPage, color: Array, samples: Array, name: str) -> Array:
    """Append the first alpha sample, as straight alpha. Viewers do not show the other extra samples."""
    extra_samples = samples[..., _COLOR_SAMPLES_BY_PHOTOMETRIC[page.photometric] :]
    meanings = page.extrasamples or (EXTRASAMPLE.UNASSALPHA,) * extra_samples.shape[2]  # OpenCV omits the tag
    index = next((index for index, meaning in enumerate(meanings) if meaning != EXTRASAMPLE.UNSPECIFIED), None)
    if index is None:
        return color
    alpha = _scale_samples(page, extra_samples[..., index, None], name)
    alpha = to_8bit(alpha) if color.dtype == np.uint8 else alpha
    if meanings[index] == EXTRASAMPLE.ASSOCALPHA:
        if page.photometric not in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB):
            raise InputError(f"{name} has premultiplied alpha but is not RGB or grey: save it as RGBA")
        white = np.iinfo(color.dtype).max
        straight = (color.astype(np.uint32) * white + alpha // 2) // np.maximum(alpha, 1)
        color = np.minimum(straight, white).astype(color.dtype)
    return np.concatenate([color, alpha], axis=2)


def _read_resolution(exif: Image.Exif) -> Metadata:
    inches = _INCHES_BY_UNIT.get(exif.get(Tag.ResolutionUnit, 2))
    if not inches or Tag.XResolution not in exif or Tag.YResolution not in exif:
        return {}
    return {"dpi": (float(exif[Tag.XResolution]) / inches, float(exif[Tag.YResolution]) / inches)}
