"""Clips with subtitles that the ffmpeg program burns in, with their exact masks."""

import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import av
import cv2
import numpy as np

from inpaintrt.arrays import Array

FRAME_RATE = 25
LINES = {
    "latin": ("We should have turned left at the bridge.", "Is anybody there?\\NI can't see a thing in here!"),
    "cyrillic": ("Поезд уходит через десять минут.", "Где ты был вчера?\\NЯ ждал тебя весь день!"),
    "arabic": ("سنلتقي غدا في المحطة القديمة", "أين وضعت المفتاح؟\\Nلم أجده على الطاولة"),
    "han": ("我们明天早上在车站见面吧", "你把钥匙放在哪里了\\N我到处都找不到"),
}
# ASS fields: the fill's color, the outline's or box's color, BorderStyle, Outline and Shadow. Colors are AABBGGRR.
STYLES = {
    "outline": "&H00FFFFFF,&H00000000,1,1.2,0",
    "yellow": "&H0000FFFF,&H00000000,1,1,1",
    "shadow": "&H00FFFFFF,&H00000000,1,0,1",
    "box": "&H00FFFFFF,&H50000000,3,2,0",
}
_SCRIPT = """[Script Info]
ScriptType: v4.00+
PlayResY: 288
PlayResX: {width}
ScaledBorderAndShadow: yes
[V4+ Styles]
Format: Name, Fontname, Fontsize, PrimaryColour, OutlineColour, BorderStyle, Outline, Shadow, BackColour, Alignment
Style: Default,{font},{size},{style},&H40000000,2
[Events]
Format: Start, End, Style, MarginV, Text
Dialogue: 0:00:00.20,0:00:01.08,Default,14,{0}
Dialogue: 0:00:01.24,0:00:02.24,Default,14,{{\\fad(200,200)}}{1}
"""
FRAME_COUNT = 60


@dataclass(frozen=True)
class SubtitledClip:
    path: Path  # H.264, with the subtitles
    frames: list[Array]  # as decoded from `path`
    clean_frames: list[Array]
    masks: list[Array]  # where the subtitles are over 2% opaque


def read_frames(path: Path, start: int = 0, count: int = FRAME_COUNT) -> list[Array]:
    with av.open(str(path)) as container:
        frames = zip(range(start + count), container.decode(video=0), strict=False)
        return [frame.to_ndarray(format="rgb24") for index, frame in frames if index >= start]


def filter_frames(frames: Sequence[Array], filters: str, path: Path | None = None) -> list[Array]:
    """Return `frames` after FFmpeg's `filters` and, with `path`, after H.264 at CRF 23 in that file."""
    height, width = frames[0].shape[:2]
    raw = ["-f", "rawvideo", "-pix_fmt", "rgb24"]
    output = ["-pix_fmt", "yuv420p", "-preset", "veryfast", "-y", str(path)] if path else [*raw, "-"]
    source = [*raw, "-s", f"{width}x{height}", "-r", str(FRAME_RATE), "-i", "-"]
    command = ["ffmpeg", "-v", "error", *source, "-vf", filters, *output]
    result = subprocess.run(command, input=np.stack(frames).tobytes(), stdout=subprocess.PIPE, check=True).stdout
    return (
        read_frames(path, 0, len(frames))
        if path
        else list(np.frombuffer(result, np.uint8).reshape(-1, height, width, 3))
    )


def burn_subtitles(frames: list[Array], script: str, font: str, style: str, path: Path) -> SubtitledClip:
    """Add a line that appears at once and two that fade, with empty frames before, between and after."""
    if font not in subprocess.check_output(["fc-match", "-f", "%{family}", font], text=True):
        raise FileNotFoundError(f"the font {font} is not installed")
    height, width = frames[0].shape[:2]
    subtitles = path.with_suffix(".ass")
    size = 38 if script == "arabic" else 19  # it is the line's height, of which Arabic letters take less
    text = _SCRIPT.format(*LINES[script], size=size, width=288 * width // height, font=font, style=STYLES[style])
    subtitles.write_text(text, "utf-8")
    renders = (filter_frames([np.full_like(frames[0], x)] * len(frames), f"ass={subtitles}") for x in (0, 255))
    masks = [~cv2.inRange(cv2.absdiff(*pair), (250,) * 3, (255,) * 3) for pair in zip(*renders, strict=True)]
    return SubtitledClip(path, filter_frames(frames, f"ass={subtitles}", path), frames, masks)
