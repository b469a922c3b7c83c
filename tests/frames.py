"""The masks of typical overlays on a 1080p frame."""

import cv2
import numpy as np


def make_overlay_masks():
    subtitle, corners, wire, specks = np.zeros((4, 1080, 1920), np.uint8)
    cv2.putText(subtitle, "The quick brown fox jumps over the dog", (380, 980), 0, 1.9, 255, 5)
    subtitle = cv2.dilate((subtitle > 0) * np.uint8(255), np.ones((5, 5), np.uint8))
    subtitle[50:140, 1650:1860] = corners[40:140, 50:250] = corners[930:1040, 1640:1870] = 255
    cv2.line(wire, (0, 150), (1919, 800), 255, 6)
    for x, y, radius in np.random.default_rng(0).integers((0, 0, 2), (1920, 1080, 9), (50, 3)).tolist():
        cv2.circle(specks, (x, y), radius, 255, -1)
    return {"subtitle and logo": subtitle, "logos in opposite corners": corners, "wire": wire, "50 specks": specks}
