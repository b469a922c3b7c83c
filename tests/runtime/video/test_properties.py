"""The properties of a video that its output keeps."""

import random
from contextlib import closing
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from av.sidedata.sidedata import Type

from inpaintrt import InputError, VideoInpainter
from inpaintrt.io.video.filters import is_top_field_first
from inpaintrt.io.video.pixels import BOTTOM_FIELD, TOP_FIELD, read_pixels, to_planar
from inpaintrt.io.video.sources import ContainerSource
from tests.helpers import compute_psnr
from tests.video import (
    decode_rgb,
    draw_logo,
    make_logo_mask,
    read_audio,
    read_frames,
    render_sample_clip,
    transcode,
    write_video,
)

FRAMES, MASK = render_sample_clip([(7 * index, 0) for index in range(6)]), make_logo_mask()
FLAT = np.full_like(FRAMES[0], (200, 60, 90))
CODECS_BY_SUFFIX = {
    ".mp4": ["libx264", "libx265", "libvpx-vp9"],
    ".mov": ["libx264", "libx265"],
    ".mkv": ["libx264", "libx265", "libvpx-vp9", "ffv1"],
    ".webm": ["libvpx-vp9"],
    ".ts": ["libx264", "libx265"],
    ".flv": ["libx264"],
    ".avi": ["libx264"],  # with B-frames
}
TIMESTAMP_PATTERNS = {
    "constant": range(0, 240, 40),
    "variable": [0, 40, 60, 200, 233, 700],
    "late": range(50_000_000, 50_000_240, 40),
}
COLOR_TAGS = "colorspace", "color_primaries", "color_trc", "color_range"


@pytest.mark.parametrize("seed", range(28))
def test_frames_times_and_tags_survive_any_combination(seed):
    generator, suffixes = random.Random(seed), list(CODECS_BY_SUFFIX)
    input_suffix, output_suffix = suffixes[seed % 7], suffixes[seed % 5]
    input_codec, output_codec = (generator.choice(CODECS_BY_SUFFIX[x]) for x in (input_suffix, output_suffix))
    times = TIMESTAMP_PATTERNS["constant" if input_suffix == ".avi" else generator.choice(list(TIMESTAMP_PATTERNS))]
    colors = generator.choice([(1, 1, 1), (5, 6, 6), (9, 9, 16)])
    tags = dict(zip(COLOR_TAGS, (*colors, generator.choice([1, 2])), strict=True))
    has_vp9 = "libvpx-vp9" in (input_codec, output_codec)  # PyAV's build of it has 8 bits only
    pix_fmt = generator.choice(["yuv420p", "yuv444p"] + ["yuv420p10le"] * (not has_vp9))
    audio = generator.choice([None, {".webm": "libopus", ".avi": "pcm_s16le"}.get(input_suffix, "aac")])
    frames = [draw_logo(x, MASK) for x in FRAMES]
    source = write_video(f"in{input_suffix}", frames, input_codec, pix_fmt, times, audio, **tags)
    output = transcode(source, f"out{output_suffix}", codec=output_codec, crf=None if output_codec == "ffv1" else 10)

    originals, results = read_frames(source), read_frames(output)
    assert [x.time - results[0].time for x in results] == pytest.approx(np.subtract(times, times[0]) / 1000, abs=0.002)
    assert 0 <= results[0].time < 0.3  # the delay of an audio encoder, or of B-frames in MPEG-TS
    assert {name: getattr(results[0], name) for name in tags} == tags
    assert results[0].format.name.replace("yuvj", "yuv") == pix_fmt
    for original, result in zip(map(decode_rgb, originals), map(decode_rgb, results), strict=True):
        assert compute_psnr(result[:48], original[:48]) > 30
        assert np.abs(result[58:66, 88:106].mean((0, 1)) - original[MASK == 0].mean(0)).max() < 6
    if audio:
        lead = read_audio(source).start - originals[0].time * (input_suffix != ".avi")
        assert read_audio(output).start - results[0].time == pytest.approx(lead, abs=0.13)  # one AAC frame


@pytest.mark.parametrize("is_full_range", [True, False])
@pytest.mark.parametrize(
    ("codec", "suffix"),
    [
        *[(codec, ".mp4") for codec in ("libx264", "libx265", "libvpx-vp9", "libsvtav1", "ffv1", "mpeg4", "mjpeg")],
        *[("prores_ks", ".mov"), ("libvpx", ".webm"), ("mpeg2video", ".mkv")],
    ],
)
def test_every_encoder_keeps_the_levels_of_either_range(codec, suffix, is_full_range):
    frame = np.full_like(FLAT, 8)
    frame[96:] = 245
    source = write_video("in.mkv", [frame] * 2, color_range=1 + is_full_range)
    result = decode_rgb(read_frames(transcode(source, f"out{suffix}", codec=codec))[0])
    assert (result[:32].mean(), result[112:].mean()) == pytest.approx((8, 245), abs=3)


@pytest.mark.parametrize("field_order", ["tff", "bff"])
@pytest.mark.parametrize(("pix_fmt", "options", "height"), [("bgr0", {}, 128), ("yuv420p", {"lossless": True}, 126)])
def test_fields_are_filled_separately_and_stay_interlaced(scene, field_order, pix_fmt, options, height):
    frame, mask = FLAT.copy(), make_logo_mask(top=106)
    frame[BOTTOM_FIELD] = 40, 90, 200
    cv2.imwrite("mask.png", mask[:height])
    frames = [draw_logo(frame, make_logo_mask(top=112))] * 2  # subsampling spreads its chroma by several rows
    source = write_video("in.mkv", frames, "ffv1", pix_fmt, field_order=field_order, height=height)
    original = to_planar(read_frames(source)[0])
    for result in read_frames(transcode(source, "out.mkv", fill=VideoInpainter(scene).fill_frames, **options)):
        assert (result.interlaced_frame, is_top_field_first(result)) == (True, field_order == "tff")
        colors = [read_pixels(original, rows)[8, 8].astype(int) for rows in (TOP_FIELD, BOTTOM_FIELD)]
        assert np.abs(colors[0] - colors[1]).max() > 100
        for rows, color in zip((TOP_FIELD, BOTTOM_FIELD), colors, strict=True):
            assert np.abs(read_pixels(result, rows) - color).max() < 16


@pytest.mark.parametrize(
    ("pix_fmt", "field_order"), [("yuv420p", None), ("yuv420p", "bff"), ("yuv410p", None), ("yuva422p10le", None)]
)
@pytest.mark.parametrize("corner", [(301, 299), (790, 630)])
def test_a_fixed_hole_is_filled_in_a_window_with_the_result_of_the_whole_frame(pix_fmt, field_order, corner):
    size, shapes = (821, 652), []
    cv2.imwrite("mask.png", make_logo_mask(*corner, size=size))
    source = write_video("in.mkv", render_sample_clip([(0, 0)], size=size), "ffv1", pix_fmt, field_order=field_order)

    def invert_colors(pairs):
        for pixels, _ in pairs:
            shapes.append(pixels.shape)
            yield ~pixels

    paths = [transcode(source, f"{x}.mkv", fill=invert_colors, may_crop=x, lossless=True) for x in (True, False)]
    cropped, whole, original = (read_pixels(read_frames(path)[0]) for path in (*paths, source))
    assert shapes[0][1] < 600 < shapes[-1][1]
    assert np.array_equal(cropped, whole) and not np.array_equal(cropped, original)


def test_interlaced_video_is_refused_where_it_cannot_be_tagged():
    with pytest.raises(InputError, match="cannot tag libx265 video as interlaced"):
        transcode(write_video("in.mp4", FRAMES[:2], field_order="tff"), "out.mp4", codec="libx265")


@pytest.mark.parametrize("rotation", [0, 90])
@pytest.mark.parametrize("kind", ["displayed mask", "stored mask", "tracker"])
def test_masks_and_points_are_in_displayed_pixels(kind, rotation):
    source = write_video("in.mp4", [draw_logo(FLAT, MASK)] * 2, rotation=rotation, sample_aspect_ratio=Fraction(3, 2))
    displayed_mask = np.rot90(cv2.resize(MASK, (288, 128), interpolation=cv2.INTER_NEAREST), rotation // 90)
    cv2.imwrite("mask.png", displayed_mask if kind == "displayed mask" else np.rot90(MASK, rotation // 90))

    def track_logo(pixels):
        assert np.array_equal(pixels[..., 1] > 160, (pixels[..., 1] > 160) & (displayed_mask > 0))
        return displayed_mask

    result = read_frames(transcode(source, "out.mp4", track_logo if kind == "tracker" else "mask.png"))[0]
    assert np.abs(decode_rgb(result) - FLAT).max() < 25


@pytest.mark.parametrize("rotation", [90, 180, -90])
def test_a_container_without_a_rotation_tag_gets_rotated_frames(rotation):
    cv2.imwrite("mask.png", np.rot90(MASK, rotation // 90))
    source = write_video("in.mp4", FRAMES[:2], rotation=rotation, sample_aspect_ratio=Fraction(129, 128))
    result = read_frames(transcode(source, "out.ts"))[0]
    assert result.rotation == 0
    assert compute_psnr(np.rot90(decode_rgb(result), -rotation // 90)[:48], FRAMES[0][:48]) > 28
    with av.open("out.ts") as container:
        assert container.streams.video[0].sample_aspect_ratio == Fraction(129, 128) ** (-1 if rotation % 180 else 1)


@pytest.mark.parametrize(
    ("source", "codec", "pix_fmt", "outputs"),
    [
        ("in.webm", "libvpx-vp9", "yuva420p", ["out.webm", "out.mov", "out.mkv"]),
        ("in.mov", "prores_ks", "yuva444p10le", ["out.mov", "out.mkv"]),
    ],
)
def test_alpha_is_kept_or_the_output_is_refused(source, codec, pix_fmt, outputs):
    alpha = np.tile(np.arange(192, dtype=np.uint8), (128, 1))
    write_video(source, [np.dstack([FLAT, alpha])] * 2, codec, pix_fmt)
    for output in outputs:
        with closing(ContainerSource(transcode(source, output))) as result:
            pixels = read_pixels(to_planar(next(result.read_items())))
        assert np.abs(pixels[:40, :, 3] / np.iinfo(pixels.dtype).max * 255 - alpha[:40]).max() < 4
    with pytest.raises(InputError, match="cannot store the video's transparency"):
        transcode(source, "out.mp4")


def test_an_alpha_channel_is_dropped_only_while_it_is_opaque():
    frames = [np.dstack([FLAT, np.full_like(MASK, level)]) for level in (255, 255, 100)]
    assert len(read_frames(transcode(write_video("in.mov", frames[:2], "png", "rgba"), "out.mp4"))) == 2
    with pytest.raises(InputError, match="cannot store the video's transparency"):
        transcode(write_video("in.mov", frames, "png", "rgba"), "out.mp4")


def read_hdr_metadata(path):
    side_data = read_frames(path)[0].side_data
    display, light = (
        np.frombuffer(bytes(side_data[x]), np.int32)
        for x in (Type.MASTERING_DISPLAY_METADATA, Type.CONTENT_LIGHT_LEVEL)
    )
    return [*(display[:20:2] / display[1:20:2]), *light]


@pytest.mark.parametrize(
    ("codec", "output"),
    [
        ("libx264", "out.ts"),
        ("libx265", "out.ts"),
        ("libx265", "out.mp4"),
        ("libsvtav1", "out.mp4"),
        ("libvpx-vp9", "out.webm"),
        ("ffv1", "out.mkv"),
        ("prores_ks", "out.mov"),
    ],
)
def test_hdr_mastering_data_is_kept(codec, output):
    display = "G(13250,34500)B(7500,3000)R(34000,16000)WP(15635,16450)L(10000000,50)"
    options = {"x264-params": f"mastering-display={display}:cll=1000,400"}
    source = write_video("in.mp4", FRAMES[:2], options=options)
    expected = [0.68, 0.32, 0.265, 0.69, 0.15, 0.06, 0.3127, 0.329, 0.005, 1000, 1000, 400]
    assert read_hdr_metadata(transcode(source, output, codec=codec)) == pytest.approx(expected, abs=1e-4)


@pytest.mark.skipif(not hasattr(av.VideoFrame, "chroma_location"), reason="PyAV 17 cannot read it")
@pytest.mark.parametrize("codec", ["libx264", "libx265", "ffv1"])
def test_the_chroma_location_is_kept(codec):
    source = write_video("in.mp4", FRAMES[:2], options={"chroma_sample_location": "topleft"})
    assert read_frames(transcode(source, "out.mkv", codec=codec))[0].chroma_location == 3


@pytest.mark.parametrize("suffix", [".mov", ".mp4", ".mkv"])
def test_timecode_quicktime_keys_languages_and_titles_are_kept(suffix):
    keys = {"com.apple.quicktime.make": "Acme", "title": "Café"}
    stream_tags = [{"language": "fra", "title": "Wide", "timecode": "01:02:03:04"}, {"language": "ger", "title": "Mix"}]

    def add_tags(container):
        container.metadata.update(keys)
        for stream, tags in zip(container.streams, stream_tags, strict=True):
            stream.metadata.update(tags)

    def normalize_keys(metadata):
        return {"title" if key == "name" else key.lower(): value for key, value in metadata.items()}.items()

    options = {"movflags": "use_metadata_tags"}
    source = write_video("in.mov", FRAMES[:2], audio="aac", configure=add_tags, container_options=options)
    with av.open(transcode(source, f"out{suffix}")) as container:
        assert keys.items() <= normalize_keys(container.metadata)
        for stream, tags in zip(container.streams, stream_tags, strict=False):
            assert tags.items() <= normalize_keys(stream.metadata)


def test_hevc_in_mp4_is_tagged_for_apple_players():
    with av.open(transcode(write_video("in.mp4", FRAMES[:2]), "out.mp4", codec="libx265")) as container:
        assert container.streams.video[0].codec_context.codec_tag == "hvc1"


def test_a_language_is_written_with_the_code_that_mov_knows():
    source = write_video("in.mkv", FRAMES[:2], configure=lambda x: x.streams[0].metadata.update(language="deu"))
    with av.open(transcode(source, "out.mov")) as container:
        assert container.streams[0].language == "ger"
