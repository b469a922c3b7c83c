"""NV12 frames as reference inputs, and in a form that the checks can compare."""

import cv2
import numpy as np

from inpaintrt.arrays import Array


def encode_nv12(image: Array) -> Array:
    """Convert RGB [H,W,3] to NV12 [H*3/2,W]."""
    frame = cv2.cvtColor(image, cv2.COLOR_RGB2YUV_I420)
    chroma = frame[len(image) :].reshape(2, -1).T.reshape(-1, image.shape[1])
    return np.vstack([frame[: len(image)], chroma])


def unpack_nv12(frames: Array) -> Array:
    """Return NV12 [N,H*3/2,W] as YUV [N,H,W,3], with each chroma sample repeated for its four pixels."""
    luma, chroma = np.split(frames, [frames.shape[1] * 2 // 3], axis=1)
    chroma = chroma.reshape(*chroma.shape[:2], -1, 2).repeat(2, 1).repeat(2, 2)
    return np.concatenate([luma[..., None], chroma], 3)
