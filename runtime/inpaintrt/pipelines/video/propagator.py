"""Running the video stages on a window around each hole, which costs a CPU far less than whole frames."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from inpaintrt.arrays import Array, Tensors, Window, expand_window, get_window_size, offset_window, to_rgb8
from inpaintrt.artifacts.streams import MOTION_CONTEXT, MOTION_GRID_SIZE
from inpaintrt.pipelines.canvas import Canvas
from inpaintrt.pipelines.scene.sessions import SceneSessions
from inpaintrt.pipelines.video.cuts import is_scene_cut, make_thumbnail
from inpaintrt.pipelines.video.regions import WINDOW_MARGIN, find_regions, make_window, move_window
from inpaintrt.pipelines.video.state import MIN_OBSERVED_CONFIDENCE, WindowState, assemble_state, intersect_windows

_MIN_SEGMENT_WIDTH = 320


@dataclass(frozen=True)
class _Frame:
    pixels: Array
    hole_mask: Array  # 0 or 255
    thumbnail: Array


def _paint_observed(canvas: Canvas, region: Window, window: Window, warped: Tensors) -> None:
    """Paint what earlier frames showed, so that the network fills a smaller hole from more context."""
    core = (0, ..., *offset_window(region, window))
    rgb = cv2.convertScaleAbs(warped["prediction"][core].transpose(1, 2, 0).clip(0))
    canvas.paint(region, rgb, (warped["warped_state"][core][3] > MIN_OBSERVED_CONFIDENCE).view(np.uint8))


class Propagator:
    """Fills each frame's hole from the frames that it was given before."""

    def __init__(self, sessions: SceneSessions) -> None:
        self._sessions = sessions
        self._previous: _Frame | None = None
        self.states: list[WindowState] = []  # of the latest frame, one for each region

    def fill_frame(self, canvas: Canvas, synthesize: Callable[[Canvas], None]) -> None:
        """Fill the unfilled pixels of `canvas`. `synthesize` is called only if a region needs a fill."""
        frame = _Frame(
            canvas.pixels.copy(), canvas.unfilled_mask.copy(), make_thumbnail(canvas.pixels, canvas.unfilled_mask)
        )
        previous = self._previous
        if previous and (
            (previous.pixels.shape, previous.pixels.dtype) != (frame.pixels.shape, frame.pixels.dtype)
            or is_scene_cut(previous.thumbnail, frame.thumbnail)
        ):
            previous = None
        states, unfilled = [], []
        for region in find_regions(frame.hole_mask, canvas.bounds):
            window = self._make_window(region, WINDOW_MARGIN, frame)
            warped = self._propagate_region(region, window, frame, previous)
            if warped["fill_weight"][(0, 0, *offset_window(region, window))].any():
                unfilled.append((region, window, warped))
                _paint_observed(canvas, region, window, warped)
            else:
                states.append(self._merge_region(canvas, frame, region, window, warped))
        if unfilled:
            synthesize(canvas)
        self.states = states + [self._merge_region(canvas, frame, *arguments) for arguments in unfilled]
        self._previous = frame

    def _make_window(self, region: Window, margin: int, frame: _Frame) -> Window:
        return make_window(region, margin, frame.hole_mask.shape, self._sessions.model.main.compiles_per_shape)

    def _run_stage(self, name: str, window: Window, frame: _Frame, **inputs: Array) -> Tensors:
        width, height = get_window_size(window)
        axes = {"image_height": height, "image_width": width} if self._sessions.model.main.compiles_per_shape else {}
        image, mask = to_rgb8(frame.pixels[window])[None], frame.hole_mask[window][None, ..., None]
        return self._sessions.get_stage(name, None, **axes)(image=image, mask=mask, **inputs)

    def _estimate_motion(self, region: Window, window: Window, frame: _Frame, previous: _Frame) -> Array:
        """Return the motion grid of `window`. A wide region is estimated in segments, which need less downscaling."""
        width, height = get_window_size(region)
        count = min(max(width // max(_MIN_SEGMENT_WIDTH, 3 * height), 1), MOTION_GRID_SIZE)
        bounds = np.linspace(region[1].start, region[1].stop, count + 1, dtype=int).tolist()
        steps, parts = (np.arange(MOTION_GRID_SIZE, dtype=np.float32) + 0.5) / MOTION_GRID_SIZE, []
        rows, columns = (span.start + steps * (span.stop - span.start) for span in window)
        for start, stop, nodes in zip(bounds, bounds[1:], np.array_split(columns, count), strict=False):
            context = self._make_window((region[0], slice(start, stop)), MOTION_CONTEXT, frame)
            state = assemble_state(context, previous.pixels, previous.hole_mask)
            grid = cv2.merge(list(self._run_stage("motion", context, frame, state=state[None])["motion"][0]))
            spans = zip((nodes, rows), context[::-1], strict=True)
            x, y = np.meshgrid(*((a - b.start) * MOTION_GRID_SIZE / (b.stop - b.start) - 0.5 for a, b in spans))
            parts.append(cv2.remap(grid, x, y, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE))
        return np.hstack(parts).transpose(2, 0, 1).copy()

    def _propagate_region(self, region: Window, window: Window, frame: _Frame, previous: _Frame | None) -> Tensors:
        """The state is cropped where the window's content was, so that fast motion needs no wider margin."""
        if previous:
            motion = self._estimate_motion(region, window, frame, previous)
            shift = np.rint(motion[:2].mean((1, 2)))
            source = move_window(window, int(shift[0]), int(shift[1]))
            phase = next((x.phase for x in self.states if intersect_windows(x.window, source)), np.zeros_like(shift))
            motion[:2] += (phase - shift)[:, None, None]
            state = assemble_state(source, previous.pixels, previous.hole_mask, self.states, phase.tolist())
        else:
            motion = np.zeros((3, MOTION_GRID_SIZE, MOTION_GRID_SIZE), np.float32)
            state = np.zeros_like(assemble_state(window, frame.pixels, frame.hole_mask))
        return self._run_stage("warp", window, frame, state=state[None], motion=motion[None])

    def _merge_region(
        self, canvas: Canvas, frame: _Frame, region: Window, window: Window, warped: Tensors
    ) -> WindowState:
        outputs = self._run_stage("merge", window, frame, fill=canvas.get_rgb(window)[None], **warped)
        canvas.unfilled_mask[region] = frame.hole_mask[region]
        canvas.paint(region, outputs["output"][0][offset_window(region, window)], frame.hole_mask[region])
        own = expand_window(region, WINDOW_MARGIN, frame.hole_mask.shape)  # a larger window may reach another region
        return WindowState(own, outputs["next_state"][(0, ..., *offset_window(own, window))], warped["phase"].ravel())
