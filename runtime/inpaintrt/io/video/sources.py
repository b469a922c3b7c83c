"""The sources of frames: a file, a pipe, a stream URL, a camera or a directory of images."""

import itertools
import logging
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, suppress
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import TypeVar

import av
import numpy as np

from inpaintrt.arrays import Array, count_channels
from inpaintrt.errors import InputError
from inpaintrt.io.decode import read_photo
from inpaintrt.io.file_types import FileType, describe_wrong_type
from inpaintrt.io.files import find_images
from inpaintrt.io.video.decoder import VideoDecoder
from inpaintrt.io.video.orientation import read_display_matrix, to_displayed
from inpaintrt.io.video.pixels import read_pixels, to_planar
from inpaintrt.io.video.timestamps import Timeline, to_fraction
from inpaintrt.io.video.truncation import is_truncated

log = logging.getLogger("inpaintrt")

T = TypeVar("T")
DEFAULT_FRAME_RATE = 30
STANDARD_STREAM = "-"
TIMEOUT_SECONDS = 10  # for opening a stream, and for each read
_MAX_MISSING_SECONDS = 0.5  # by which a file's packets may end before its declared duration
_MAX_SAMPLE_INTERVAL_SECONDS = 0.4  # between the samples after one keyframe, which bounds the decoding
_CAMERA_FORMATS = {"linux": "v4l2", "darwin": "avfoundation", "win32": "dshow"}
URL_PATTERN = re.compile(r"([a-z][a-z0-9+]+)://")
RECOVERY_ADVICE = "to fill the frames that decode, pipe the file to standard input and name the input -"


def list_frame_files(directory: Path) -> list[Path]:
    """Return the images in `directory` in numeric order, so that 2.png precedes 10.png."""
    paths = find_images(directory)
    return sorted(paths, key=lambda path: [int(x) if x.isdecimal() else x for x in re.split(r"(\d+)", str(path))])


def sample_evenly(items: list[T], count: int) -> list[T]:
    """Return up to `count` of `items`, from the first to the last."""
    return [items[round(x)] for x in np.linspace(0, len(items) - 1, min(count, len(items)))]


class DirectorySource:
    """The images of a directory, as frames at `frame_rate`."""

    is_file, is_seekable, is_live, sample_aspect_ratio = True, True, False, Fraction(1)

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

    def sample_frames(self, count: int) -> Iterator[Array]:
        """Yield up to `count` frames from across the directory."""
        return (read_photo(path).pixels for path in sample_evenly(self._paths, count))

    def close(self) -> None:
        self._paths = []


class ContainerSource:
    """The first video stream of a file, pipe, URL or camera, with the packets of its other streams.

    Attributes:
        is_file: Whether it can be read again, so that a failed run loses nothing.
        is_seekable: Whether it is a file of known duration, as `sample_frames` needs.
        is_live: Whether it has no end and does not wait for its reader, as a camera or a broadcast.
    """

    def __init__(self, name: str, allowed_formats: str | None = None, max_pixels: int | None = None) -> None:
        """`allowed_formats` lists FFmpeg's demuxers, with commas. A frame over `max_pixels` is never decoded."""
        self._decoder_options = {"max_pixels": str(max_pixels)} if max_pixels else {}
        self._reopen = partial(ContainerSource, name, allowed_formats, max_pixels)
        is_pipe = name == STANDARD_STREAM or Path(name).is_fifo()
        self.name = "standard input" if name == STANDARD_STREAM else remove_credentials(name)
        self.is_file = not is_pipe and Path(name).is_file()
        location, container_format = _locate_input(name)
        try:
            self.container = av.open(
                location,
                "r",
                container_format,
                self._decoder_options,  # opening decodes a few frames of every stream
                container_options={"format_whitelist": allowed_formats} if allowed_formats else None,
                timeout=None if self.is_file or is_pipe else TIMEOUT_SECONDS,
            )
        except av.FFmpegError as error:
            description = describe_wrong_type(Path(name), FileType.VIDEO) if self.is_file else None
            cause = f"it is {description}" if description else error.strerror
            raise InputError(f"cannot open {self.name} as a video: {cause}") from error
        videos = [x for x in self.container.streams.video if not x.disposition & av.stream.Disposition.attached_pic]
        is_undecodable = not videos or videos[0].codec_context is None
        if is_undecodable or (self.is_file and is_truncated(Path(name), self.container)):
            self.close()
            cause = "has no video stream that can be decoded" if is_undecodable else f"is truncated: {RECOVERY_ADVICE}"
            raise InputError(f"{self.name} {cause}")
        self.stream = videos[0]
        self.frame_rate = to_fraction(self.stream.guessed_rate or self.stream.average_rate or DEFAULT_FRAME_RATE)
        self.sample_aspect_ratio = to_fraction(self.stream.sample_aspect_ratio or 1)
        self._duration = (self.container.duration or 0) / av.time_base
        self.is_seekable = self.is_file and self._duration > 0
        self.is_live = not (self.is_file or is_pipe or self._duration)
        self.frame_count = self._estimate_frame_count()
        # MPEG-TS and MPEG-PS may start and end anywhere and lose packets, and their timestamps may jump.
        self._is_broadcast = bool(self.container.format.flags & av.format.Flags.ts_discont.value)
        audio_streams = self.container.streams.audio
        starts = [x.start_time * to_fraction(x.time_base) for x in audio_streams if x.start_time is not None]
        keeps_gaps = bool(self._duration) and not self._is_broadcast
        self.timeline = Timeline(self.frame_rate, min(starts, default=None), keeps_gaps)

    def read_items(self) -> Iterator[av.VideoFrame | av.Packet]:
        """Yield the frames and the other streams' packets, with the timestamps of `timeline`.

        Raises:
            InputError: A file is damaged or truncated, or a stream fails. Damage in a stream or a
                broadcast capture is only logged.
        """
        is_strict = self.is_file and not self._is_broadcast
        decoder = VideoDecoder(self.stream, is_strict, not self.is_file, self._decoder_options)
        frame_count, packet_count, end_time, failure = 0, 0, 0.0, None

        def decode_frames(packet: av.Packet) -> Iterator[av.VideoFrame]:
            nonlocal frame_count
            for frame in decoder.decode_packet(packet):
                frame_count += 1
                self.timeline.shift_frame(frame)
                yield frame

        try:
            for packet in self.container.demux():
                if packet.pts is not None:
                    end_time = max(end_time, float((packet.pts + (packet.duration or 0)) * packet.time_base))
                if packet.is_corrupt and is_strict:
                    raise av.InvalidDataError(0, f"a packet of stream {packet.stream_index} is corrupt")
                if packet.stream is self.stream:
                    packet_count += packet.size > 0
                    yield from decode_frames(packet)
                elif packet.size:
                    self.timeline.add_packet(packet)
                yield from self.timeline.take_packets()
        except av.FFmpegError as error:
            if self.is_file:
                cause = f"{self.name} is damaged after {frame_count} frames ({error.strerror})"
                raise InputError(f"{cause}: {RECOVERY_ADVICE}") from error
            failure = error
            with suppress(av.FFmpegError):
                yield from decode_frames(av.Packet())
        yield from self.timeline.take_packets(flush=True)
        if decoder.error_count:
            log.warning("%s has %d damaged frames, which are concealed or skipped", self.name, decoder.error_count)
        if failure:
            raise InputError(f"{self.name} failed after {frame_count} frames: {failure.strerror}") from failure
        if is_strict and self._ends_early(packet_count, end_time):
            raise InputError(f"{self.name} is truncated after {frame_count} frames: {RECOVERY_ADVICE}")

    def sample_frames(self, count: int) -> Iterator[Array]:
        """Yield up to `count` displayed frames from across the file. This does not disturb `read_items`.

        Each sample is the keyframe before its time or, where samples share a keyframe, a frame soon after that.
        """
        interval = self._duration / count
        stride = max(round(min(interval, _MAX_SAMPLE_INTERVAL_SECONDS) * self.frame_rate), 1)
        with closing(self._reopen()) as copy:
            container, stream = copy.container, copy.stream
            stream.codec_context.options = {**self._decoder_options}
            offsets_by_keyframe = defaultdict(list)
            for index in range(count):
                with suppress(av.FFmpegError, StopIteration):  # `read_items` reports any damage
                    container.seek(offset := (container.start_time or 0) + int(index * interval * av.time_base))
                    offsets_by_keyframe[next(x.pos for x in container.demux(stream) if x.is_keyframe)].append(offset)
            for offsets in offsets_by_keyframe.values():
                with suppress(av.FFmpegError):
                    container.seek(offsets[0])
                    packets = itertools.dropwhile(lambda x: not x.is_keyframe, container.demux(stream))
                    frames = (frame for packet in packets for frame in stream.decode(packet))
                    for frame in itertools.islice(frames, 0, stride * (len(offsets) - 1) + 1, stride):
                        yield read_displayed_pixels(frame, self)

    def close(self) -> None:
        self.container.close()

    def _estimate_frame_count(self) -> int | None:
        is_end_time = "matroska" in self.container.format.name  # its duration is measured from zero
        seconds = self._duration - is_end_time * (self.container.start_time or 0) / av.time_base
        declared_count = 0 if self.container.format.name == "avi" else self.stream.frames  # AVI counts empty slots
        return declared_count or max(round(seconds * self.frame_rate), 0) or None

    def _ends_early(self, packet_count: int, end_time: float) -> bool:
        """For the containers that declare a duration but no size."""
        if 0 < self.stream.frames <= packet_count:
            return False
        tolerance = max(_MAX_MISSING_SECONDS, 2 / float(self.frame_rate))
        return end_time > 0 and end_time + tolerance < self._duration


VideoSource = DirectorySource | ContainerSource


def read_displayed_pixels(frame: av.VideoFrame, source: VideoSource) -> Array:
    """Return a frame of `source` as a player shows it."""
    pixels = read_pixels(to_planar(frame))
    return np.ascontiguousarray(to_displayed(pixels, read_display_matrix(frame), source.sample_aspect_ratio))


def remove_credentials(name: str) -> str:
    """Return a URL without its user name and password, for messages."""
    return re.sub(r"(?<=://)[^/]*@", "", name)


def open_source(name: str, frame_rate: float | None = None) -> VideoSource:
    """Open a file, a directory, "-" for standard input, a URL, or a camera. `frame_rate` is a directory's.

    Raises:
        InputError: It cannot be opened or has no frames.
    """
    if Path(name).is_dir():
        if frame_rate is not None and not 0.001 <= frame_rate <= 1000:
            raise InputError(f"`frame_rate` must be from 0.001 to 1000, not {frame_rate}")
        return DirectorySource(Path(name), frame_rate)
    if frame_rate is not None:
        raise InputError(f"`frame_rate` is for a directory of frames: {remove_credentials(name)} keeps its timestamps")
    return ContainerSource(name)


def _locate_input(name: str) -> tuple[str, str | None]:
    """Return FFmpeg's name for the input, and its format if it is a camera."""
    if name == STANDARD_STREAM:
        return "pipe:0", None
    if URL_PATTERN.match(name):
        return name, None
    if Path(name).is_file() or not (name.isdecimal() or name.startswith(("/dev/video", "video="))):
        return str(Path(name).absolute()), None  # a relative path with a colon would name a protocol
    location = f"/dev/video{name}" if name.isdecimal() and sys.platform == "linux" else name
    return location, _CAMERA_FORMATS.get(sys.platform)
