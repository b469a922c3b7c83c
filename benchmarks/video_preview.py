"""The README's clip: a logo over a pan across a sample photo, filled frame by frame and as a video."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from benchmarks.video_clips import compress_frames
from inpaintrt import Inpainter, VideoInpainter, samples
from inpaintrt.arrays import Array
from inpaintrt.io.decode import read_rgb

_FRAME_COUNT, _FRAME_MILLISECONDS, _SIZE = 72, 50, (288, 216)


def _add_caption(frame: Array, text: str) -> Array:
    captioned = np.pad(frame, [(24, 0), (1, 1), (0, 0)])
    return cv2.putText(captioned, text, (6, 17), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (255, 255, 255), 1, cv2.LINE_AA)


def run_benchmark(data_directory: Path | None, output_directory: Path) -> dict[str, int]:
    photo, frames = read_rgb(samples.SCENES["coffee"][0]), []
    for index in range(_FRAME_COUNT):
        frame = cv2.getRectSubPix(photo, _SIZE, (170 + 3.3 * index, 200 + 30 * np.sin(index / 14)))
        cv2.rectangle(frame, (106, 88), (181, 127), (20, 90, 220), -1)
        frames.append(
            cv2.putText(frame, "LOGO", (114, 116), cv2.FONT_HERSHEY_SIMPLEX, 0.75, (255,) * 3, 2, cv2.LINE_AA)
        )
    mask = cv2.rectangle(np.zeros(_SIZE[::-1], np.uint8), (104, 86), (183, 129), (255,), -1)
    with Inpainter("scene", "cpu") as inpaint:
        video, images = VideoInpainter(inpaint), []
        for frame in compress_frames(frames):
            panels = {"input": frame, "frame by frame": inpaint(frame, mask), "inpaintrt video": video(frame, mask)}
            images.append(Image.fromarray(np.hstack([_add_caption(x, text) for text, x in panels.items()])))
    path = output_directory / "video.webp"
    images[0].save(path, save_all=True, append_images=images[1:], duration=_FRAME_MILLISECONDS, quality=65)
    return {"bytes": path.stat().st_size}
