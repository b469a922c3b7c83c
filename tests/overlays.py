"""Clips with overlays, and a substitute for the text network."""

from collections import deque

import cv2
import numpy as np

from inpaintrt.io.regions import get_region_window
from tests.video import SIZE, render_sample_clip

TEXT_COLOR = 0, 255, 0
LOGO_REGION = 118, 6, 186, 50


def draw_logo_alpha(size=SIZE):
    """A ring beside a solid triangle, inside `LOGO_REGION`."""
    alpha = cv2.circle(np.zeros(size[::-1], np.uint8), (139, 28), 14, 255, 2, cv2.LINE_AA)
    return cv2.fillConvexPoly(alpha, np.array([[158, 42], [181, 42], [169, 13]]), 255, cv2.LINE_AA)


def overlay_logo(frames, opacity=1.0, color=(255, 255, 255)):
    alpha = draw_logo_alpha()[..., None] * (opacity / 255)
    return [(frame * (1 - alpha) + np.multiply(color, alpha)).round().astype(np.uint8) for frame in frames]


def render_pan(frame_count=24, velocity=(13, 7), name="coffee"):
    return render_sample_clip([np.multiply(velocity, index) for index in range(frame_count)], name)


def draw_text(frame, left=20):
    """Return a copy of `frame` with a bar that `ColorFinder` finds."""
    return cv2.rectangle(frame.copy(), (left, 100), (left + 40, 109), TEXT_COLOR, -1)


class ColorFinder:
    """Has the interface of `TextFinder`, and finds the pixels near `TEXT_COLOR`."""

    LOOKAHEAD = 3

    def __init__(self, backend=None):
        pass

    def __call__(self, image, region=None):
        mask, window = np.zeros(image.shape[:2], np.uint8), get_region_window(region, image.shape)
        mask[window] = cv2.inRange(np.ascontiguousarray(image[window]), (0, 180, 0), (90, 255, 90))
        return mask

    def find_in_frames(self, frames, region=None):
        masks = deque()
        for frame in frames:
            masks.append(self(frame, region))
            if len(masks) > self.LOOKAHEAD:
                yield masks.popleft()
        yield from masks

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass
