"""Clips and video files for tests."""

from collections import namedtuple
from contextlib import closing, contextmanager
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np

from inpaintrt import samples
from inpaintrt.io.decode import read_rgb
from inpaintrt.io.video.encoder import EXACT_SCALER_FLAGS, EncoderOptions
from inpaintrt.io.video.filters import apply_filters, convert_fields
from inpaintrt.io.video.holes import HoleSources
from inpaintrt.io.video.masks import MaskSequence
from inpaintrt.io.video.sources import open_source
from inpaintrt.io.video.transcode import VideoJob, transcode_video

SIZE = 192, 128
ENCODER_OPTIONS = {"libx265": {"x265-params": "log-level=error"}, "libvpx-vp9": {"cpu-used": "8", "crf": "10"}}
Audio = namedtuple("Audio", "codec start duration amplitude")


def render_sample_clip(positions, name="coffee", size=SIZE):
    """The views of a sample photo whose top left corners are `positions` from (60, 60)."""
    photo, flags = read_rgb(samples.SCENES[name][0]), cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    matrices = (np.array([[1, 0, 60 + x], [0, 1, 60 + y]], float) for x, y in positions)
    return [cv2.warpAffine(photo, matrix, size, None, flags, cv2.BORDER_REFLECT) for matrix in matrices]


def draw_logo(frame, mask):
    """Paint the inside of `mask` green."""
    return cv2.copyTo(np.full_like(frame, (0, 255, 0)), cv2.erode(mask, np.ones((7, 7))), frame.copy())


def make_logo_mask(left=81, top=51, width=32, height=22, size=SIZE):
    mask = np.zeros(size[::-1], np.uint8)
    mask[top : top + height, left : left + width] = 255
    return mask


def write_video(
    path,
    frames,
    codec="libx264",
    pix_fmt="yuv420p",
    times=None,
    audio=None,
    rotation=0,
    field_order=None,
    configure=None,
    container_options=None,
    **tags,
):
    """Write RGB or RGBA `frames` at `times` in milliseconds, with a tone in the codec `audio`.

    `tags` are the encoder's attributes, `field_order` is "tff" or "bff", and `configure` receives the container.
    """
    times = times or range(0, 40 * len(frames), 40)
    with av.open(str(path), "w", container_options=container_options) as container:
        stream = container.add_stream(codec, 25)
        context = stream.codec_context
        (context.height, context.width), context.pix_fmt = frames[0].shape[:2], pix_fmt
        stream.time_base = context.time_base = Fraction(
            1, 25 if str(path).endswith(".avi") or codec == "mpeg2video" else 1000
        )
        for name, value in tags.items():
            setattr(context, name, value)
        context.options = ENCODER_OPTIONS.get(codec, {}) | context.options
        if field_order:
            context.options |= {"flags": "+ildct+ilme", "field_order": field_order[0] * 2}
        if rotation:
            stream.set_display_rotation(rotation)
        sound = audio and container.add_stream(audio, 48000 if audio == "mp2" else 8000, layout="mono", bit_rate=32000)
        if configure:
            configure(container)
        packets = []
        if sound:
            rate = sound.codec_context.sample_rate
            samples = np.sin(np.arange((times[-1] + 40 - times[0]) * rate // 1000, dtype="f4") * 2000 / rate) / 2
            tone = av.AudioFrame.from_ndarray(samples[None], "fltp", "mono")
            tone.sample_rate, tone.time_base, tone.pts = rate, Fraction(1, rate), times[0] * rate // 1000
            packets += [*sound.encode(tone), *sound.encode(None)]
        for time, pixels in zip(times, frames, strict=True):
            frame = av.VideoFrame.from_ndarray(pixels, "rgba" if pixels.shape[2] == 4 else "rgb24")
            frame.pts, frame.time_base = time, Fraction(1, 1000)
            if field_order:
                frame = apply_filters(frame, ("setfield", field_order))
                frame = apply_filters(convert_fields(frame, pix_fmt), ("crop", f"iw:{context.height}:0:0"))
            frame = frame.reformat(
                format=pix_fmt, dst_colorspace=tags.get("colorspace"), dst_color_range=tags.get("color_range")
            )
            packets += stream.encode(frame)
        container.mux(sorted([*packets, *stream.encode(None)], key=lambda x: x.dts * x.time_base))
    return path


def write_images(directory, images):
    directory.mkdir()
    for index, image in enumerate(images):
        cv2.imwrite(directory / f"{8 + index}.png", image)  # 10.png sorts before 8.png as text
    return directory


def fill_with_mean(pairs):
    """A quick substitute for `VideoInpainter.fill_frames`, for tests of everything around it."""
    for pixels, hole_mask in pairs:
        result = pixels.copy()
        result[hole_mask] = pixels[~hole_mask].mean(0).round()
        yield result


def transcode(
    source, output, masks="mask.png", fill=fill_with_mean, should_stop=lambda: False, may_crop=True, **options
):
    """Run `transcode_video` with the encoder's `options`, and return `output`."""
    with closing(open_source(str(source))) as frames:
        holes = HoleSources(track=masks) if callable(masks) else HoleSources(MaskSequence(Path(masks)))
        transcode_video(
            VideoJob(frames, holes, output, EncoderOptions(**options), may_crop=may_crop), fill, should_stop
        )
    return output


def read_audio(path):
    """Describe the first audio stream of a mono file. Times are seconds."""
    with av.open(str(path)) as container:
        stream = container.streams.audio[0]
        frames = list(container.decode(stream))
        samples = np.concatenate([x.to_ndarray().ravel() for x in frames])
        name, start = stream.codec_context.codec.canonical_name, float(frames[0].pts * stream.time_base)
        return Audio(name, start, len(samples) / frames[0].sample_rate, float(samples.std()))


def read_frames(source):
    with av.open(source if hasattr(source, "read") else str(source)) as container:
        return list(container.decode(video=0))


def decode_rgb(frame):
    """With the flags for exact rounding, since libswscale's default conversion is a grey level too dark."""
    return frame.to_ndarray(format="rgb24", interpolation=EXACT_SCALER_FLAGS).astype(float)


@contextmanager
def limit_file_size(byte_count):
    """Make writes beyond `byte_count` fail, as on a full disk."""
    import resource

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (byte_count, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
