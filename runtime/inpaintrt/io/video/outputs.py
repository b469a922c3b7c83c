"""The destinations of a video, and what each container can hold."""

import sys
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from inpaintrt.errors import InputError
from inpaintrt.io.video.sources import STANDARD_STREAM, URL_PATTERN, remove_credentials


@dataclass(frozen=True)
class ContainerFormat:
    """A muxer and its default encoders. `audio_codecs` is a regular expression for the codecs that are copied."""

    muxer: str
    audio_codecs: str
    video_encoder: str = "libx264"
    alpha_encoder: str | None = None
    audio_encoder: str = "aac"

    @property
    def is_quicktime(self) -> bool:
        return self.muxer in ("mp4", "mov")

    @property
    def is_matroska(self) -> bool:
        return self.muxer in ("matroska", "webm")


_MP4 = ContainerFormat("mp4", r"aac|mp[23]|e?ac3|dts|alac|flac|opus|pcm_[sf](16|24|32)[lb]e")
_MOV = ContainerFormat(
    "mov", r"aac|mp[23]|e?ac3|dts|alac|pcm_([sf](16|24|32)[lb]e|u8|alaw|mulaw)", alpha_encoder="prores_ks"
)
_MATROSKA = ContainerFormat("matroska", r".*", alpha_encoder="ffv1")
_WEBM = ContainerFormat("webm", r"opus|vorbis", "libvpx-vp9", "libvpx-vp9", "libopus")
_MPEG_TS = ContainerFormat("mpegts", r"aac|aac_latm|mp[23]|e?ac3|dts|opus")
_FLV, _RTSP = ContainerFormat("flv", r"aac"), ContainerFormat("rtsp", r"aac|opus|pcm_(a|mu)law")
_FORMAT_BY_SUFFIX = {".mp4": _MP4, ".m4v": _MP4, ".mov": _MOV, ".mkv": _MATROSKA, ".webm": _WEBM, ".ts": _MPEG_TS}
_FORMAT_BY_SCHEME = {
    **dict.fromkeys(("rtsp", "rtsps"), _RTSP),
    **dict.fromkeys(("rtmp", "rtmps"), _FLV),
    **dict.fromkeys(("srt", "udp", "tcp"), _MPEG_TS),
}


class OutputKind(Enum):
    FILE = "file"
    DIRECTORY = "directory"
    PIPE = "pipe"
    NETWORK = "network"


@dataclass(frozen=True)
class Output:
    """`location` is a path or FFmpeg's URL, and `name` is for messages. A directory has no `format`."""

    kind: OutputKind
    location: str
    name: str
    format: ContainerFormat | None = None


def parse_output(output: str | Path, lossless: bool = False) -> Output:
    """Classify a file name, a directory name, a URL, or "-" for standard output.

    Raises:
        InputError: The suffix or scheme is unsupported, the directory is not empty, or standard output is a terminal.
    """
    name, path = str(output), Path(output)
    if name == STANDARD_STREAM:
        if sys.stdout.isatty():
            raise InputError("standard output is a terminal: pipe it to a program, or name a file")
        return Output(OutputKind.PIPE, "pipe:1", "standard output", _MATROSKA if lossless else _MPEG_TS)
    if match := URL_PATTERN.match(name):
        if match[1] not in _FORMAT_BY_SCHEME:
            raise InputError(f"cannot send a video over {match[1]}: use one of {' '.join(_FORMAT_BY_SCHEME)}")
        return Output(OutputKind.NETWORK, name, remove_credentials(name), _FORMAT_BY_SCHEME[match[1]])
    if name.endswith(("/", "\\")) or (path.is_dir() and path.suffix.lower() not in _FORMAT_BY_SUFFIX):
        if path.exists() and not (path.is_dir() and not any(path.iterdir())):
            raise InputError(f"{path} is not an empty directory: name a new one for the frames")
        return Output(OutputKind.DIRECTORY, name, name)
    if container_format := _FORMAT_BY_SUFFIX.get(path.suffix.lower()):
        return Output(OutputKind.FILE, name, name, container_format)
    raise InputError(
        f"cannot write a video to {path}: use one of the suffixes {' '.join(_FORMAT_BY_SUFFIX)}, "
        "or end a directory's name with /"
    )
