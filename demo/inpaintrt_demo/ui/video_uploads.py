"""Storing and opening an uploaded video, within a limit on the pixels that it makes FFmpeg decode."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import av
from fastapi import UploadFile

from inpaintrt import InputError
from inpaintrt.arrays import Array
from inpaintrt.io.photo import check_pixel_count
from inpaintrt.io.video.sources import RECOVERY_ADVICE, ContainerSource, read_displayed_pixels

MAX_FRAME_PIXELS = 9_000_000  # 4K
_MAX_TOTAL_PIXELS = 2 * MAX_FRAME_PIXELS  # of all video streams, such as a camera's thumbnail or second lens
_CONTAINER_FORMATS = "mov,matroska,avi,mpegts"  # not playlists, which name other files and URLs
_ENCODER_ADVICE_PATTERN = re.compile(r": [^:]*(\.mkv file|`codec`|another suffix).*")  # not settable on the page


@contextmanager
def store_upload(upload: UploadFile) -> Iterator[Path]:
    """Yield a copy of `upload` in a temporary directory, whose path is removed from error messages.

    Raises:
        InputError: It is not a video in one of `_CONTAINER_FORMATS`, or its streams are over the pixel limits.
    """
    with TemporaryDirectory() as directory:
        path = Path(directory, "the video")
        with path.open("wb") as file:
            shutil.copyfileobj(upload.file, file)
        _check_stream_sizes(path)
        try:
            yield path
        except InputError as error:
            message = str(error).replace(directory + os.sep, "").replace(RECOVERY_ADVICE, "open another copy")
            raise InputError(_ENCODER_ADVICE_PATTERN.sub(": use the command inpaintrt video", message)) from error


def open_video(path: Path) -> ContainerSource:
    return ContainerSource(str(path), _CONTAINER_FORMATS, MAX_FRAME_PIXELS)


def read_first_frame(path: Path) -> Array:
    """Return the first frame of the file from `store_upload`, as a player displays it."""
    with closing(open_video(path)) as source:
        for frame in source.read_items():
            if isinstance(frame, av.VideoFrame):
                displayed_count = round(frame.width * frame.height * source.sample_aspect_ratio)
                check_pixel_count(displayed_count, "the video as displayed", _MAX_TOTAL_PIXELS)
                return read_displayed_pixels(frame, source)
    raise InputError("the video has no frames")


def _check_stream_sizes(path: Path) -> None:
    """`av.open` decodes frames of every stream to probe it. With no decoder allowed, it only parses their headers."""
    options = {"format_whitelist": _CONTAINER_FORMATS, "codec_whitelist": "none"}
    try:
        with av.open(str(path), container_options=options) as container:
            contexts = [stream.codec_context for stream in container.streams.video if stream.codec_context]
            pixel_counts = [context.width * context.height or MAX_FRAME_PIXELS for context in contexts]
    except av.FFmpegError as error:
        raise InputError("the file is not a complete MP4, MOV, MKV, WebM, AVI or MPEG-TS video") from error
    check_pixel_count(max(pixel_counts, default=0), "the video", MAX_FRAME_PIXELS)
    check_pixel_count(sum(pixel_counts), f"the total of its {len(pixel_counts)} video streams", _MAX_TOTAL_PIXELS)
