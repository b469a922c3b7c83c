"""Following text through a video: the network runs on a few frames, and correlation decides the frames between."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import cv2
import numpy as np

from inpaintrt.arrays import Array, Window, correlate, expand_window, offset_window
from inpaintrt.pipelines.text.segmentation import TextBlock

LOOKAHEAD = 16  # frames
_KEYFRAME_INTERVAL = 8
_MIN_CORRELATION = 0.6  # at which a frame shows the same text
_CELL_WIDTH = 12  # pixels, or about one letter
_NOISE_ENERGY = 4.0  # in squared grey levels a pixel
_FADE_SPAN, _MIN_FADE = 4, 0.05  # text is fading if its amplitude falls by this much within that many frames
_MIN_INDEPENDENCE = 0.5  # the range of the difference between the correlations of text and of its context
_MIN_DURATION = 3  # frames
_MAX_SHIFT = 3  # pixels; text that moves further in a frame does not last _MIN_DURATION
_MAX_UNCOVERED_AREA = 3  # pixels that the network may add to a block without making it new text


class Match(NamedTuple):
    """How a frame compares with a block of text as it was found."""

    amplitude: float  # its relative opacity
    correlation: float
    min_cell_correlation: float  # low if one letter has changed
    context_correlation: float  # of the scene around it


def _extract_detail(gray: Array, window: Window) -> Array:
    padded = expand_window(window, 2, gray.shape)
    detail: Array = gray[padded] - cv2.boxFilter(gray[padded], cv2.CV_32F, (5, 5))
    return detail[offset_window(window, padded)]


def _sum_cells(values: Array) -> Array:
    return np.add.reduceat(values.sum(0), np.arange(0, values.shape[1], _CELL_WIDTH))


class Track:
    """A block that was found in the last of `frames`, which are gray by index, and the frames that show it."""

    def __init__(self, block: TextBlock, frames: dict[int, Array]) -> None:
        self.block, self._origin = block, max(frames)
        self._mask = (block.logits > 0).astype(np.float32)
        self._context_mask = cv2.erode(1 - self._mask, np.ones((5, 5)))
        detail = _extract_detail(frames[self._origin], block.window)
        self._template, self._context = detail * self._mask, detail * self._context_mask
        self._has_evidence = block.is_certain
        self._energies, self._noise = _sum_cells(self._template**2), _NOISE_ENERGY * _sum_cells(self._mask) + 1
        self._matches = {index: self._match_frame(gray) for index, gray in frames.items()}
        self.first = self.last_unchanged = self._origin
        while self.first - 1 in frames and (
            self._matches[self.first - 1].correlation > _MIN_CORRELATION or self._is_fading(self.first - 1, -1)
        ):
            self.first -= 1
        self._is_still: bool | None = None

    def add_frame(self, index: int, gray: Array) -> bool:
        """Compare the next frame. Returns whether text that held still has just changed."""
        self._matches[index] = self._match_frame(gray)
        self._matches.pop(index - 2 * LOOKAHEAD, None)
        if self.last_unchanged != index - 1:
            return False
        if self._matches[index].min_cell_correlation > _MIN_CORRELATION:
            self.last_unchanged = index
            return False
        return self._count_still_frames() >= _MIN_DURATION

    def has_ended(self, index: int) -> bool:
        return index > self.last_unchanged and not self._is_fading(index, 1)

    def is_overlay(self, frames: dict[int, Array]) -> bool:
        """Whether it stays in place, as an overlay does and lettering in a moving scene does not."""
        if self._is_still is None:
            offsets = (sign * offset for offset in (2, 5, 10, LOOKAHEAD) for sign in (-1, 1))
            self._is_still = self._count_still_frames() >= min(_MIN_DURATION, len(frames)) and not any(
                self._is_shifted(frames[index]) for x in offsets if (index := self._origin + x) in frames
            )
        if not self._has_evidence:  # an overlay appears in an unchanged scene, or stays in a changing one
            differences = [match.correlation - match.context_correlation for match in self._matches.values()]
            self._has_evidence = float(np.ptp(differences)) > _MIN_INDEPENDENCE
        return self._is_still and self._has_evidence

    def _match_frame(self, gray: Array) -> Match:
        detail = _extract_detail(gray, self.block.window)
        detail, context = detail * self._mask, detail * self._context_mask
        products, energies = _sum_cells(detail * self._template), _sum_cells(detail**2) + self._noise
        cells = products / np.sqrt(energies * (self._energies + self._noise))
        total = self._energies.sum() + 1
        has_text = self._energies >= 0.5 * self._energies.mean()
        correlation = products.sum() / np.sqrt(energies.sum() * total)
        return Match(products.sum() / total, correlation, cells[has_text].min(), correlate(context, self._context))

    def _count_still_frames(self) -> int:
        return sum(match.correlation > _MIN_CORRELATION for match in self._matches.values())

    def _is_fading(self, index: int, direction: int) -> bool:
        indices = range(index + direction, index + direction * (_FADE_SPAN + 1), direction)
        amplitudes = [float(self._matches[x].amplitude) for x in indices if x in self._matches]
        return self._matches[index].amplitude > max(min(amplitudes, default=0.1), 0) + _MIN_FADE

    def _is_shifted(self, gray: Array) -> bool:
        area = expand_window(self.block.window, _MAX_SHIFT, gray.shape)
        scores = cv2.matchTemplate(_extract_detail(gray, area), self._template, cv2.TM_CCORR_NORMED)
        rows, columns = offset_window(self.block.window, area)
        return bool(scores.max() > max(float(scores[rows.start, columns.start]) + 0.05, 0.5))


def track_blocks(images: Iterable[Array], find_blocks: Callable[[Array], list[TextBlock]]) -> Iterator[list[TextBlock]]:
    """Yield the overlaid text of each RGB image, up to LOOKAHEAD images late. Unchanged text keeps its block."""
    frames: dict[int, Array] = {}
    tracks: list[Track] = []

    def add_tracks(index: int, image: Array) -> None:
        for block in find_blocks(image):
            covered = np.zeros(image.shape[:2], np.uint8)
            for track in tracks:
                if track.last_unchanged == index and track.block.is_certain >= block.is_certain:
                    track.block.paint(covered, 1)
            if np.count_nonzero((block.logits > 1) > covered[block.window]) > _MAX_UNCOVERED_AREA:
                tracks.append(Track(block, frames))

    def select_blocks(index: int) -> list[TextBlock]:
        tracks[:] = [track for track in tracks if not track.has_ended(index)]
        blocks = [track.block for track in tracks if track.first <= index and track.is_overlay(frames)]
        frames.pop(index - _FADE_SPAN, None)
        return blocks

    index, keyframe_index = -1, -_KEYFRAME_INTERVAL
    for index, image in enumerate(images):
        frames[index] = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
        changes = [track.add_frame(index, frames[index]) for track in tracks]
        if any(changes) or index >= keyframe_index + _KEYFRAME_INTERVAL:
            add_tracks(keyframe_index := index, image)
        if index >= LOOKAHEAD:
            yield select_blocks(index - LOOKAHEAD)
    if index > max(keyframe_index, 0):
        add_tracks(index, image)
    yield from map(select_blocks, range(max(index + 1 - LOOKAHEAD, 0), index + 1))
