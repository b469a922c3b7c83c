"""One photo for every test, since encoding takes seconds: the rocket sample, with two touching discs in its sky."""

import cv2
import numpy as np

from inpaintrt import samples
from inpaintrt.io.decode import read_rgb

GREEN, MAGENTA, RADIUS = (30, 220, 40), (240, 30, 200), 24
GREEN_POINT, MAGENTA_POINT, ROCKET_POINT = (150, 70), (192, 70), (322, 250)
DISCS_BOX = 122, 42, 220, 98
_ROCKET_WINDOW = np.s_[125:300, 305:340]  # with the sky on both sides


def draw_scene(green_point=GREEN_POINT):
    pixels = read_rgb(samples.SCENES["rocket"][0]).copy()
    for center, color in ((MAGENTA_POINT, MAGENTA), (green_point, GREEN)):
        cv2.circle(pixels, center, RADIUS, color, -1, cv2.LINE_AA)
    return pixels


def list_visible_objects(pixels):
    """Name the objects of which any trace remains, such as an anti-aliased outline."""
    red, green, blue = np.moveaxis(pixels.astype(int), 2, 0)[:3]
    sky, rocket = np.s_[:200, 100:280], red[_ROCKET_WINDOW]
    traces = {
        "green": (green - np.maximum(red, blue))[sky] > 10,
        "magenta": (red - green)[sky] > 25,
        "rocket": rocket - np.median(red[_ROCKET_WINDOW[0], 345:365], 1, keepdims=True) > 25,
    }
    return [name for name, trace in traces.items() if trace.any()]
