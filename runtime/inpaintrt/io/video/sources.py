"""The sources of frames: a file, a stream URL, a camera or a directory of images."""

import re
import sys
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np

from inpaintrt.arrays import count_channels
from inpaintrt.errors import InputError
from inpaintrt.io.decode import read_photo
from inpaintrt.io.file_types import FileType, describe_wrong_type
from inpaintrt.io.files import find_images

DEFAULT_FRAME_RATE = 30
_TIMEOUT_SECONDS = 10  # for opening a stream, and for each read
_MAX_MISSING_SECONDS = 0.5  # by which a file's packets may end before its declared duration
_CAMERA_FORMATS = {"linux": "v4l2", "darwin": "avfoundation", "win32": "dshow"}
_URL_PATTERN = re.compile(r"[a-z][a-z0-9+]+://")


def list_frame_files(directory: Path) -> list[Path]:
    """Return the images in `directory` in numeric order, so that 2.png precedes 10.png."""
    return sorted(
        find_images(directory), key=lambda path: [int(x) if x.isdecimal() else x for x in re.split(r"(\d+)", str(path))]
    )


class DirectorySource:
    """The images of a directory, as frames at `frame_rate`."""

    is_live = False

    def __init__(self, directory: Path, frame_rate: float | None) -> None:
        self.name, self._paths = str(directory), list_frame_files(directory)
        self.frame_rate = Fraction(frame_rate or DEFAULT_FRAME_RATE).limit_denominator(1001)
        self.frame_count: int | None = len(self._paths)

    def read_items(self) -> Iterator[av.VideoFrame]:
        for index, path in enumerate(self._paths):
            pixels = np.atleast_3d(read_photo(path).pixels)
            channels = {1: [0, 0, 0], 2: [0, 0, 0, 1], 3: [0, 1, 2], 4: [0, 1, 2, 3]}[count_channels(pixels)]
            names = ("rgb24", "rgba") if pixels.dtype == np.uint8 else ("rgb48le", "rgba64le")
            frame = av.VideoFrame.from_ndarray(pixels.take(channels, 2), names[len(channels) - 3])
            frame.pts, frame.duration, frame.time_base = index, 1, 1 / self.frame_rate
            yield frame

    def close(self) -> None:
        self._paths = []


class ContainerSource:
    """The first video stream of a file, URL or camera, with the packets of its audio and subtitle streams."""

    def __init__(self, name: str, allowed_formats: str | None = None) -> None:
        """`allowed_formats` limits FFmpeg's demuxers to a comma-separated list."""
        self.name, self.is_live = name, not Path(name).is_file()
        location, container_format = _locate_input(name)
        try:
            self.container = av.open(
                location,
                "r",
                container_format,
                container_options={"format_whitelist": allowed_formats} if allowed_formats else None,
                timeout=_TIMEOUT_SECONDS if self.is_live else None,
            )
        except av.FFmpegError as error:
            description = None if self.is_live else describe_wrong_type(Path(name), FileType.VIDEO)
            cause = f"it is {description}" if description else error.strerror
            raise InputError(f"cannot open {name} as a video: {cause}") from error
        videos = [x for x in self.container.streams.video if not x.disposition & av.stream.Disposition.attached_pic]
        if not videos or videos[0].codec_context is None:
            self.close()
            raise InputError(f"{name} has no video stream that can be decoded")
        self.stream = videos[0]
        # Frame threads delay a live stream, and slice threads turn off the detection of some damage.
        self.stream.codec_context.thread_type = "SLICE" if self.is_live else "FRAME"
        if not self.is_live:
            self.stream.codec_context.options = {"err_detect": "crccheck+explode"}
        self.frame_rate = to_fraction(self.stream.guessed_rate or self.stream.average_rate or DEFAULT_FRAME_RATE)
        self._duration = (self.container.duration or 0) / av.time_base
        self.frame_count = self.stream.frames or round(self._duration * self.frame_rate) or None  # an estimate

    def read_items(self) -> Iterator[av.VideoFrame | av.Packet]:
        """Yield the frames and the other streams' packets, in the container's order.

        Raises:
            InputError: A file is damaged or truncated, or a stream fails. A stream's damaged packets are skipped.
        """
        frame_count, packet_count, end_time, has_keyframe = 0, 0, 0.0, False
        try:
            for packet in self.container.demux():
                if packet.pts is not None:
                    end_time = max(end_time, float((packet.pts + (packet.duration or 0)) * packet.time_base))
                if packet.stream is self.stream:
                    packet_count += packet.size > 0
                    has_keyframe |= packet.is_keyframe  # a recording may start between keyframes
                    for frame in self._decode_packet(packet) if has_keyframe else ():
                        frame_count += 1
                        yield frame
                elif packet.size:
                    yield packet
        except av.FFmpegError as error:
            problem = "failed" if self.is_live else "is damaged"
            raise InputError(f"{self.name} {problem} after {frame_count} frames: {error.strerror}") from error
        if not self.is_live and self._is_truncated(packet_count, end_time):
            raise InputError(f"{self.name} is truncated: it ends after {frame_count} frames, before its declared end")

    def close(self) -> None:
        self.container.close()

    def _decode_packet(self, packet: av.Packet) -> list[av.VideoFrame]:
        try:
            frames = self.stream.decode(packet)
        except av.InvalidDataError:
            if not self.is_live:
                raise
            return []
        if not self.is_live and (packet.is_corrupt or any(frame.is_corrupt for frame in frames)):
            raise av.InvalidDataError(0, "a frame is corrupt")
        for frame in frames:
            frame.time_base = self.stream.time_base  # the frames that a flush returns have none
        return frames

    def _is_truncated(self, packet_count: int, end_time: float) -> bool:
        if 0 < self.stream.frames <= packet_count:
            return False
        tolerance = max(_MAX_MISSING_SECONDS, 2 / float(self.frame_rate))
        return end_time > 0 and end_time + tolerance < self._duration


VideoSource = DirectorySource | ContainerSource


def to_fraction(rational: Any) -> Fraction:
    return Fraction(rational.numerator, rational.denominator)


def open_source(name: str, frame_rate: float | None = None) -> VideoSource:
    """Open a file, a directory, a URL, or a camera by its number or device. `frame_rate` is a directory's.

    Raises:
        InputError: It cannot be opened or has no frames.
    """
    if Path(name).is_dir():
        if frame_rate is not None and not 0.001 <= frame_rate <= 1000:
            raise InputError(f"`frame_rate` must be from 0.001 to 1000, not {frame_rate}")
        return DirectorySource(Path(name), frame_rate)
    if frame_rate is not None:
        raise InputError(f"`frame_rate` is for a directory of frames: {name} keeps its own timestamps")
    return ContainerSource(name)


def _locate_input(name: str) -> tuple[str, str | None]:
    """Return FFmpeg's name for the input, and its format if it is a camera."""
    if _URL_PATTERN.match(name):
        return name, None
    if Path(name).is_file() or not (name.isdecimal() or name.startswith(("/dev/video", "video="))):
        return str(Path(name).absolute()), None  # a relative path with a colon would name a protocol
    location = f"/dev/video{name}" if name.isdecimal() and sys.platform == "linux" else name
    return location, _CAMERA_FORMATS.get(sys.platform)
