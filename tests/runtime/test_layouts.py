"""Every pixel layout that Pillow and tifffile write is read exactly, or refused."""

import io
import itertools
import os
import struct
import subprocess
import sys
import zlib
from contextlib import suppress

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from imagecodecs import png_encode
from PIL import Image

from inpaintrt import InputError
from inpaintrt.io.decode import decode_photo
from inpaintrt.io.encode import encode_photo
from inpaintrt.io.photo import Photo

SIZES = st.tuples(st.integers(1, 40), st.integers(1, 40))
COMPRESSION_ENTRY = struct.pack("<HHI", 259, 3, 1)  # tag, type and count, before the value
PILLOW_TIFF_COMPRESSIONS = ("raw", "tiff_lzw", "tiff_adobe_deflate", "packbits")
PILLOW_WRITERS = [
    *((name, {}) for name in ("PNG", "JPEG", "BMP", "GIF", "WEBP", "AVIF")),
    *(("TIFF", {"compression": compression}) for compression in PILLOW_TIFF_COMPRESSIONS),
]


def create_samples(shape, dtype=np.uint8, bit_count=None):
    return np.random.default_rng(0).integers(0, 2 ** (bit_count or 8 * np.dtype(dtype).itemsize), shape, dtype)


def write_tiff(samples, **options):
    tifffile.imwrite(file := io.BytesIO(), samples, **options)
    return file.getvalue()


def assert_decodes_to(data, expected):
    pixels = decode_photo(data, "input").pixels
    assert pixels.dtype == expected.dtype
    np.testing.assert_array_equal(pixels, expected)


def render_with_pillow(data):
    image = Image.open(io.BytesIO(data))
    if image.mode.startswith("I"):
        return np.asarray(image).astype(np.uint16)
    mode = ("L" if image.mode in ("1", "L", "LA") else "RGB") + "A" * image.has_transparency_data
    return np.asarray(image.convert(mode))


@pytest.mark.parametrize("mode", Image.MODES)
@settings(max_examples=3)
@given(size=SIZES)
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_pillow_modes_decode_as_a_viewer_shows_them(mode, size):
    image = Image.frombytes(mode, size, create_samples(size[0] * size[1] * 4).tobytes())
    if mode in ("P", "PA"):
        image.putpalette(create_samples(768).tobytes())
    for file_format, options in PILLOW_WRITERS:
        try:
            image.save(file := io.BytesIO(), file_format, **options)
            reopened = Image.open(io.BytesIO(file.getvalue()))
        except (OSError, ValueError, KeyError):
            continue  # Pillow does not offer this layout
        if reopened.mode == "F" or (reopened.mode == "I" and not 0 <= np.min(reopened) <= np.max(reopened) < 65536):
            with pytest.raises(InputError, match="8 or 16 bits"):
                decode_photo(file.getvalue(), "input")
        elif (mode, file_format) == ("YCbCr", "TIFF"):  # libtiff rounds this conversion differently
            assert_decodes_to(file.getvalue(), np.asarray(image.convert("RGB")))
        else:
            assert_decodes_to(file.getvalue(), render_with_pillow(file.getvalue()))


@pytest.mark.parametrize(
    ("mode", "compression"),
    [*itertools.product(["L", "RGB", "YCbCr", "CMYK"], ["jpeg"]), ("1", "group3"), ("1", "group4")],
)
def test_jpeg_and_fax_compressed_tiffs_are_decoded(photo, mode, compression):
    Image.fromarray(photo).convert(mode).save(file := io.BytesIO(), "TIFF", compression=compression)
    difference = decode_photo(file.getvalue(), "input").pixels.astype(int) - render_with_pillow(file.getvalue())
    assert np.abs(difference).max() <= 2  # two builds of libjpeg


@settings(max_examples=400)
@given(
    size=SIZES,
    photometric=st.sampled_from(["minisblack", "miniswhite", "rgb", "palette"]),
    dtype=st.sampled_from([np.uint8, np.uint16]),
    extra_samples=st.lists(st.sampled_from(["unspecified", "unassalpha", "assocalpha"]), max_size=2, unique=True),
    is_planar=st.booleans(),
    thumbnail_index=st.sampled_from([None, 0, 1]),
    orientation=st.sampled_from([1, 3, 6]),
    compression=st.sampled_from([None, "lzw", "zlib", "packbits", "zstd", "lzma"]),
    chunking=st.sampled_from([{}, {"tile": (16, 16)}, {"rowsperstrip": 7}]),
    container=st.fixed_dictionaries({"byteorder": st.sampled_from("<>"), "bigtiff": st.booleans()}),
)
def test_tiff_layouts_decode_as_a_viewer_shows_them(
    size, photometric, dtype, extra_samples, is_planar, thumbnail_index, orientation, compression, chunking, container
):
    white, color_count = np.iinfo(dtype).max, 3 if photometric == "rgb" else 1
    extra_samples = [] if photometric == "palette" else extra_samples
    samples = create_samples((*size, color_count + len(extra_samples)), dtype)
    expected, options = samples[..., :color_count].copy(), dict(chunking)
    if photometric == "palette":
        palette = create_samples((white + 1, 3))
        expected, options["colormap"] = palette[samples[..., 0]], palette.T.astype(np.uint16) * 257
    elif photometric == "miniswhite":
        expected = white - expected
    alpha_kind = next((kind for kind in extra_samples if kind != "unspecified"), None)
    if alpha_kind:
        alpha = samples[..., color_count + extra_samples.index(alpha_kind), None]
        if alpha_kind == "assocalpha":  # a third divides exactly
            alpha[:], expected = white // 3, expected // 3 * 3
            samples[..., :color_count] = expected // 3
        expected = np.dstack([expected, alpha])
    if samples.shape[2] == 1:
        samples = samples[..., 0]
    else:
        samples = np.moveaxis(samples, 2, 0) if is_planar else samples
        options |= {"planarconfig": "separate" if is_planar else "contig", "extrasamples": extra_samples}
    options |= {"predictor": compression in ("lzw", "zlib"), "extratags": [(274, "H", 1, orientation, True)]}

    with tifffile.TiffWriter(file := io.BytesIO(), **container) as writer:
        for index in range(2):
            if index == thumbnail_index:
                writer.write(np.zeros((2, 2), np.uint8), subfiletype=1, metadata=None)
            if index == 0:
                writer.write(samples, photometric=photometric, compression=compression, metadata=None, **options)
    if (photometric, alpha_kind) == ("miniswhite", "assocalpha"):
        with pytest.raises(InputError, match="premultiplied"):
            decode_photo(file.getvalue(), "input")
    else:
        expected = np.rot90(expected, {1: 0, 3: 2, 6: -1}[orientation])
        assert_decodes_to(file.getvalue(), expected[..., 0] if expected.shape[2] == 1 else expected)


@pytest.mark.parametrize(("bit_count", "dtype"), [(2, np.uint8), (4, np.uint8), (12, np.uint16)])
def test_packed_tiff_samples_are_scaled(bit_count, dtype):
    samples = create_samples((9, 16), dtype, bit_count)
    expected = np.rint(samples / (2**bit_count - 1) * np.iinfo(dtype).max).astype(dtype)
    pixels = decode_photo(write_tiff(samples, bitspersample=bit_count), "input").pixels
    np.testing.assert_array_equal(pixels, expected)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (write_tiff(np.zeros((8, 8), np.float16)), "floating-point"),
        (write_tiff(np.zeros((8, 8), np.complex64)), "floating-point"),
        (write_tiff(np.full((8, 8), -5, np.int16)), "outside 0 to 65535"),
        (write_tiff(np.full((8, 8), 70000, np.uint32)), "outside 0 to 65535"),
        (write_tiff(np.zeros((8, 8), np.uint8), photometric="cfa"), "unsupported"),
        (write_tiff(np.zeros((5, 16, 16), np.uint8), volumetric=True, tile=(16, 16)), "several images"),
        (write_tiff(np.zeros((8, 8), np.uint8), subfiletype=1), "no full-resolution page"),
        (
            write_tiff(np.zeros((8, 8), np.uint8)).replace(COMPRESSION_ENTRY + b"\1", COMPRESSION_ENTRY + b"\x0a"),
            "with LZW",
        ),
        (write_tiff(create_samples((40, 40)))[:-100], "truncated"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unsupported_tiff_is_rejected(data, cause):
    with pytest.raises(InputError, match=cause):
        decode_photo(data, "input")


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_gray_png_keeps_its_transparent_level(dtype):
    gray = create_samples((9, 16), dtype)
    Image.fromarray(gray).save(file := io.BytesIO(), "PNG", transparency=int(gray[0, 0]))
    assert_decodes_to(file.getvalue(), np.dstack([gray, (gray != gray[0, 0]) * dtype(np.iinfo(dtype).max)]))


@pytest.mark.parametrize("planes", [(), (2,), (3,), (4,)])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_what_is_written_is_read_back(planes, dtype):
    pixels = create_samples((9, 16, *planes), dtype)
    assert_decodes_to(encode_photo(Photo(pixels), "PNG"), pixels)
    for compress in (False, True):
        data = encode_photo(Photo(pixels, {}, "TIFF", {"compress": compress}), "TIFF")
        assert_decodes_to(data, pixels)
        assert np.array_equal(tifffile.imread(io.BytesIO(data)), pixels)


def print_checksums_of_damaged_files():
    """Decode intact and corrupted files of each decode path. Any error but a refusal ends the process."""
    rng, deep = np.random.default_rng(0), create_samples((48, 64, 3), np.uint16)
    rgb = (deep >> 8).astype(np.uint8)
    files = [encode_photo(Photo(rgb), name) for name in ("PNG", "JPEG", "WEBP", "BMP", "AVIF", "HEIF")]
    files += [png_encode(deep), write_tiff(np.moveaxis(deep, 2, 0), photometric="rgb", planarconfig="separate")]
    files += [write_tiff(rgb, compression=name, tile=(32, 32)) for name in ("lzw", "zlib", "packbits", "jpeg", "zstd")]
    for data, trial in itertools.product(files, range(int(os.environ.get("TRIALS", 12)))):
        damaged = np.frombuffer(data, np.uint8)[: len(data) - (trial % 4 == 3) * rng.integers(len(data))].copy()
        damaged[rng.integers(min(len(damaged), 300) if trial % 2 else len(damaged), size=trial % 3)] = rng.integers(256)
        with suppress(InputError):
            print(
                files.index(data), trial, zlib.crc32(decode_photo(damaged.tobytes(), "input", 10**6).pixels.tobytes())
            )


def test_no_decoder_returns_uninitialized_memory():
    """glibc fills each allocation from MALLOC_PERTURB_, so bytes that a decoder leaves unwritten differ by run."""
    code = f"import {__name__} as module; module.print_checksums_of_damaged_files()"
    first, second = (
        subprocess.check_output([sys.executable, "-c", code], env=os.environ | {"MALLOC_PERTURB_": value}, text=True)
        for value in ("17", "201")
    )
    assert first.count("\n") > 30
    assert first.splitlines() == second.splitlines()
