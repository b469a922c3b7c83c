"""Samples for the text network: photos with lettering in the scene and overlays on it, scaled and compressed."""

from fractions import Fraction
from functools import partial

import cv2
import numpy as np
from numpy.random import Generator

from inpaintrt.arrays import Array, Tensors, resize
from inpaintrt.errors import InputError
from inpaintrt.io.files import find_images
from inpaintrt_train.architectures.text.fonts import FONT_SIZE, FontLibrary
from inpaintrt_train.architectures.text.layers import make_lettering, make_overlay
from inpaintrt_train.config import TrainingConfig
from inpaintrt_train.data.augmentation import jitter_image_colors
from inpaintrt_train.data.dataset import DataSources, SeededDataset
from inpaintrt_train.data.image_cache import ImageCache, read_downscaled

_MIN_VISIBLE_ALPHA = 0.12  # relative to the overlay's opacity


def _place_layer(layer: Array, shape: tuple[int, ...], rng: Generator) -> Array:
    """Return `layer` on a transparent sheet of `shape`, with its center at a random position inside."""
    x, y = (round(rng.uniform(0.1, 0.9) * shape[axis] - layer.shape[axis] / 2) for axis in (1, 0))
    return cv2.warpAffine(layer, np.array([[1.0, 0, x], [0, 1, y]]), shape[1::-1], flags=cv2.INTER_NEAREST)


def _compress_image(image: Array, rng: Generator) -> Array:
    """Return `image` after JPEG, after H.264 or unchanged."""
    if (choice := rng.random()) < 0.45:
        data = cv2.imencode(".jpg", image[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(35, 96))])[1]
        return np.asarray(cv2.imdecode(data, cv2.IMREAD_COLOR_RGB))
    if choice < 0.8:
        import av

        encoder = av.CodecContext.create("libx264", "w")
        encoder.height, encoder.width, encoder.time_base = *image.shape[:2], Fraction(1, 25)
        encoder.pix_fmt, encoder.options = "yuv420p", {"qp": str(rng.integers(22, 38)), "preset": "superfast"}
        encoder.thread_count, decoder = 1, av.CodecContext.create("h264", "r")
        (packet,) = [*encoder.encode(av.VideoFrame.from_ndarray(image)), *encoder.encode(None)]
        return [*decoder.decode(packet), *decoder.decode(None)][0].to_ndarray(format="rgb24")
    return image


class TextDataset(SeededDataset):
    """Samples are `size` pixels high and twice as wide."""

    def __init__(self, photos: ImageCache, fonts: FontLibrary, config: TrainingConfig) -> None:
        super().__init__(config)
        self.photos, self.fonts = photos, fonts

    def generate_sample(self, rng: Generator) -> Tensors:
        size, zoom = self.config.size, rng.choice([0.5, 0.75, 1, 1.5, 2], p=(0.15, 0.05, 0.45, 0.17, 0.18))
        height = round(size * zoom / 2) * 2  # at which the text is drawn and compressed
        image, coverage = self._crop_background(rng, height), np.zeros((height, 2 * height), np.float32)

        def draw_layer(is_overlay: bool) -> Array:
            scale = zoom * np.clip(rng.lognormal(np.log(23), 0.45), max(9, 7 / zoom), 80) / FONT_SIZE
            glyphs = self.fonts.draw_text(rng, 2 * height / scale, int(rng.choice([1, 2, 3], p=(0.6, 0.35, 0.05))))
            return _place_layer((make_overlay if is_overlay else make_lettering)(glyphs, scale, rng), image.shape, rng)

        if rng.random() < 0.3:
            layer = draw_layer(is_overlay=False)
            shading = cv2.blur(image, (int(rng.integers(3, 30)),) * 2).mean(2, keepdims=True) / 255 - 0.5
            lit = layer[..., :3] * (rng.uniform(0.6, 1.05) + rng.uniform(0.05, 0.5) * shading)
            image = image * (1 - layer[..., 3:]) + lit.astype(np.float32)
        if rng.random() < 0.08:  # a letterbox bar
            image[np.s_[: rng.integers(height)] if rng.random() < 0.3 else np.s_[rng.integers(height) :]] = 0
        if rng.random() < 0.72:
            layer = draw_layer(is_overlay=True)
            image = image * (1 - layer[..., 3:]) + layer[..., :3]
            coverage = layer[..., 3] / max(layer[..., 3].max(), 0.1)

        pixels = resize(_compress_image(image.clip(0, 255).astype(np.uint8), rng), 2 * size, size)
        mask = (resize(coverage, 2 * size, size) > _MIN_VISIBLE_ALPHA).view(np.uint8)
        if rng.random() < 0.05:
            pixels = np.dstack([cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)] * 3)
        return {"image": pixels, "mask": mask[..., None]}

    def _crop_background(self, rng: Generator, height: int) -> Array:
        photo = self.photos.sample(rng)
        rows = max(min(round(self.config.size * rng.lognormal(-0.05, 0.35)), len(photo), photo.shape[1] // 2), 1)
        top, left = rng.integers(len(photo) - rows + 1), rng.integers(max(photo.shape[1] - 2 * rows, 0) + 1)
        crop = resize(photo[top : top + rows, left : left + 2 * rows], 2 * height, height, cv2.INTER_CUBIC)
        crop = jitter_image_colors(crop, rng).astype(np.float32)
        return crop * np.float32(rng.uniform(0.2, 1) if rng.random() < 0.15 else 1)


def create_datasets(sources: DataSources, config: TrainingConfig) -> tuple[SeededDataset, SeededDataset]:
    """Return the training samples, and others for the sheets. Raises InputError if `sources.fonts` is not set."""
    if sources.fonts is None:
        raise InputError("the text network learns from text that it draws: pass --fonts DIR, such as /usr/share/fonts")
    paths = [path for directory in sources.directories for path in find_images(directory)]
    photos, fonts = ImageCache(paths, partial(read_downscaled, short_side=400)), FontLibrary(sources.fonts)
    preview_config = config.model_copy(update={"seed": config.seed + 1})
    return TextDataset(photos, fonts, config), TextDataset(photos, fonts, preview_config)
