"""Writing frames and packets to a container, or frames to a directory."""

import logging
import time
from contextlib import suppress
from pathlib import Path

import av

from inpaintrt.errors import InputError
from inpaintrt.io.encode import encode_photo
from inpaintrt.io.files import write_atomically
from inpaintrt.io.photo import Photo
from inpaintrt.io.video.encoder import EncoderOptions, VideoEncoder
from inpaintrt.io.video.outputs import ContainerFormat, Output, OutputKind
from inpaintrt.io.video.pixels import is_full_range
from inpaintrt.io.video.sources import TIMEOUT_SECONDS, ContainerSource, VideoSource, read_displayed_pixels
from inpaintrt.io.video.streams import StreamCopier, needs_quicktime_keys

log = logging.getLogger("inpaintrt")


class ContainerWriter:
    """Writes the frames and packets of `source` to `output`. `first` is its first frame, in a planar format.

    Raises:
        InputError: The encoder is unavailable, or it or the container cannot store the source.
    """

    def __init__(
        self,
        output: Output,
        container_format: ContainerFormat,
        source: VideoSource,
        first: av.VideoFrame,
        options: EncoderOptions,
    ) -> None:
        self._is_paced = output.kind is OutputKind.NETWORK and not source.is_live
        muxer_options = _make_muxer_options(container_format, source, first)
        self._container = av.open(output.location, "w", container_format.muxer, container_options=muxer_options)
        self._copier: StreamCopier | None = None
        try:
            low_latency = output.kind is OutputKind.NETWORK or (output.kind is OutputKind.PIPE and not source.is_file)
            self._encoder = VideoEncoder(self._container, container_format, source, first, options, low_latency)
            if isinstance(source, ContainerSource):
                self._copier = StreamCopier(self._container, container_format, source, self._encoder.stream)
            self._start_container(output)
        except BaseException:
            with suppress(av.FFmpegError):
                self._container.close()
            raise
        self._start_time = time.monotonic() - (first.time or 0)

    def write_frame(self, frame: av.VideoFrame, packets: list[av.Packet]) -> None:
        """Encode a planar frame of the size of the first, and write the `packets` of the source's other streams."""
        if self._is_paced:  # receivers play a stream as it arrives
            time.sleep(min(max(self._start_time + (frame.time or 0) - time.monotonic(), 0), 1))
        self._container.mux(self._encoder.encode_frame(frame))
        if self._copier:
            for packet in packets:
                self._copier.write_packet(packet)

    def close(self) -> None:
        """Flush the encoders and write the container's index."""
        with self._container:
            self._container.mux(self._encoder.encode_frame(None))
            if self._copier:
                self._copier.flush()

    def _start_container(self, output: Output) -> None:
        try:
            self._container.start_encoding()
        except av.ProtocolNotFoundError as error:
            raise InputError(
                f"this build of PyAV lacks the protocol of {output.name}: build PyAV against an FFmpeg that has it, "
                "or write to standard output and pipe that to a sender"
            ) from error
        except av.FFmpegError as error:
            if isinstance(error, OSError) or output.kind is OutputKind.NETWORK:
                raise
            raise InputError(
                f"{output.name} cannot hold these streams ({error.strerror}): use another suffix"
            ) from error


class DirectoryWriter:
    """Writes each frame of `source` to `directory` as a numbered PNG file, as a player shows it."""

    def __init__(self, directory: Path, source: VideoSource) -> None:
        self._directory, self._source, self._frame_count = directory, source, 0
        if isinstance(source, ContainerSource) and source.container.streams.audio:
            log.warning("a directory holds only frames, so the audio of %s is not copied", source.name)

    def write_frame(self, frame: av.VideoFrame, packets: list[av.Packet]) -> None:
        pixels = read_displayed_pixels(frame, self._source)
        write_atomically(self._directory / f"{self._frame_count:06}.png", encode_photo(Photo(pixels), "PNG"))
        self._frame_count += 1

    def close(self) -> None:
        """Every frame is already written."""


def _make_muxer_options(container_format: ContainerFormat, source: VideoSource, first: av.VideoFrame) -> dict[str, str]:
    if container_format.muxer == "rtsp":
        return {"rtsp_transport": "tcp", "timeout": str(TIMEOUT_SECONDS * 10**6)}
    if not container_format.is_quicktime:
        return {}
    flags = "+write_colr" * is_full_range(first)  # by default the range is written only beside three other tags
    if isinstance(source, ContainerSource) and needs_quicktime_keys(source.container.metadata):
        flags += "+use_metadata_tags"
    if not source.is_file:  # a recording is then playable even if its index is never written
        flags += "+hybrid_fragmented+frag_keyframe+delay_moov"
    return {"movflags": flags} if flags else {}
