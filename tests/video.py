"""Clips and video files for tests."""

from fractions import Fraction

import av
import cv2
import numpy as np

from inpaintrt import samples
from inpaintrt.io.decode import read_rgb
from inpaintrt.io.video.writer import EXACT_SCALER_FLAGS

SIZE = 192, 128


def film_sample(positions, name="coffee", size=SIZE):
    """The views of a sample photo whose top left corners are `positions` from (60, 60)."""
    photo, flags = read_rgb(samples.SCENES[name][0]), cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    matrices = (np.array([[1, 0, 60 + x], [0, 1, 60 + y]], float) for x, y in positions)
    return [cv2.warpAffine(photo, matrix, size, None, flags, cv2.BORDER_REFLECT) for matrix in matrices]


def make_logo_mask(left=81, top=51, width=32, height=22, size=SIZE):
    mask = np.zeros(size[::-1], np.uint8)
    mask[top : top + height, left : left + width] = 255
    return mask


def write_video(path, frames, codec="libx264", pix_fmt="yuv420p", times=None, audio=None, rotation=0, **tags):
    """Write RGB `frames` at `times` in milliseconds, with a tone in the codec `audio`. `tags` are the encoder's."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, 25)
        context = stream.codec_context
        (context.height, context.width), context.pix_fmt = frames[0].shape[:2], pix_fmt
        stream.time_base = context.time_base = Fraction(1, 1000)
        for name, value in tags.items():
            setattr(context, name, value)
        if rotation:
            stream.set_display_rotation(rotation)
        if audio:
            sound = container.add_stream(audio, 8000, layout="mono")
            tone = av.AudioFrame.from_ndarray(np.sin(np.arange(len(frames) * 320, dtype="f4"))[None], "fltp", "mono")
            tone.sample_rate, tone.pts = 8000, 0
            container.mux([*sound.encode(tone), *sound.encode(None)])
        for time, pixels in zip(times or range(0, 40 * len(frames), 40), frames, strict=True):
            frame = av.VideoFrame.from_ndarray(pixels).reformat(
                format=pix_fmt, dst_colorspace=tags.get("colorspace"), dst_color_range=tags.get("color_range")
            )
            frame.pts, frame.time_base = time, context.time_base
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


def read_frames(source):
    with av.open(source if hasattr(source, "read") else str(source)) as container:
        return list(container.decode(video=0))


def decode_rgb(frame):
    """With the flags for exact rounding, since libswscale's default conversion is a grey level too dark."""
    return frame.to_ndarray(format="rgb24", interpolation=EXACT_SCALER_FLAGS).astype(float)
