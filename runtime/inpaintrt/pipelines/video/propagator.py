"""Running the propagate stage over the frames of one sequence."""

from dataclasses import dataclass

import numpy as np

from inpaintrt.arrays import Array, Window, expand_window, get_window_size, offset_window
from inpaintrt.pipelines.canvas import Canvas
from inpaintrt.pipelines.scene.sessions import SceneSessions
from inpaintrt.pipelines.video.cuts import is_scene_cut, make_thumbnail
from inpaintrt.pipelines.video.motion import interpolate_motion
from inpaintrt.pipelines.video.regions import WINDOW_MARGIN, find_regions, make_window, move_window
from inpaintrt.pipelines.video.state import (
    COLOURS,
    MOTION_GRID_SIZE,
    OBSERVED,
    ORIGIN,
    PLANE_COUNT,
    SYNTHESISED,
    WindowState,
    assemble_state,
    crop_padded,
    intersect_windows,
    to_planes,
    write_planes,
)
from inpaintrt.pipelines.video.tracking import PointTracker, select_median


@dataclass(frozen=True)
class _Frame:
    pixels: Array  # zero in the hole
    hole: Array
    thumbnail: Array


class Propagator:
    """Fills each frame's hole from the frames that it was given before."""

    def __init__(self, sessions: SceneSessions) -> None:
        self._sessions = sessions
        self._previous: _Frame | None = None
        self._trackers: list[PointTracker] = []
        self.states: list[WindowState] = []  # of the latest frame, one for each region

    @property
    def _compiles_per_shape(self) -> bool:
        return self._sessions.model.main.compiles_per_shape

    def propagate_frame(self, canvas: Canvas) -> None:
        """Paint the trusted background into `canvas`, and leave the rest of its hole pending."""
        frame = _Frame(canvas.pixels.copy(), canvas.hole, make_thumbnail(canvas.pixels, canvas.hole))
        previous = self._previous
        if previous and (
            (previous.pixels.shape, previous.pixels.dtype) != (frame.pixels.shape, frame.pixels.dtype)
            or is_scene_cut(previous.thumbnail, frame.thumbnail)
        ):
            previous = None
        states, trackers = [], []
        for region in find_regions(frame.hole, canvas.bounds):
            window = make_window(region, self._compiles_per_shape)
            if previous:
                trackers.append(tracker := self._take_tracker(region, previous))
                motion = interpolate_motion(tracker.track_points(frame.pixels, frame.hole), window)
                inputs = self._prepare_state(window, previous, motion)
            else:
                inputs = _make_initial_state(window)
            states.append(self._run_stage(canvas, frame, region, window, inputs))
        self._previous, self._trackers, self.states = frame, trackers, states

    def store_pixels(self, canvas: Canvas, window: Window, mask: Array, origin: int = SYNTHESISED) -> None:
        """Add the pixels of `canvas` that `mask` marks in `window` to the state."""
        for state in self.states:
            if shared := intersect_windows(window, state.window):
                planes = state.planes[(..., *offset_window(shared, state.window))]
                selected = mask[offset_window(shared, window)] != 0
                if origin == OBSERVED:  # a synthesised pixel has no exact position, and joins the common grid
                    np.copyto(planes, 0, where=selected)
                np.copyto(planes[COLOURS], to_planes(canvas.pixels[shared]), where=selected)
                planes[ORIGIN][selected] = origin

    def _take_tracker(self, region: Window, previous: _Frame) -> PointTracker:
        for index, tracker in enumerate(self._trackers):
            if tracker.covers_region(region, previous.hole.shape):
                return self._trackers.pop(index)
        return PointTracker(region, previous.pixels, previous.hole)

    def _prepare_state(self, window: Window, previous: _Frame, motion: Array) -> dict[str, Array]:
        """Crop the state where the window's content was, so that fast motion needs no wider margin."""
        median_flow = select_median(motion[:2].reshape(2, -1).T)
        shift = np.rint(median_flow)
        source = move_window(window, int(shift[0]), int(shift[1]))
        phase = median_flow + next((x.phase for x in self.states if intersect_windows(x.window, source)), 0)
        motion[:2] -= shift[:, None, None]
        state = assemble_state(source, previous.pixels, self.states)
        return {"state": state, "motion": motion, "phase": (phase - np.rint(phase))[:, None, None]}

    def _run_stage(
        self, canvas: Canvas, frame: _Frame, region: Window, window: Window, inputs: dict[str, Array]
    ) -> WindowState:
        width, height = get_window_size(window)
        axes = {"N": 1, "image_height": height, "image_width": width}
        session = self._sessions.get_stage("propagate", None, **axes if self._compiles_per_shape else {})
        own = expand_window(region, 2 * WINDOW_MARGIN, frame.hole.shape)  # a larger window may reach another region
        own = intersect_windows(own, window) or own
        marks = np.full((1, height, width), -1, np.float32)
        marks[0][offset_window(own, window)] = frame.hole[own]
        inputs |= {"frame": to_planes(crop_padded(frame.pixels, window)), "region": marks}
        outputs = session(**{name: array[None] for name, array in inputs.items()})
        core = offset_window(region, window)
        write_planes(canvas.pixels[region], outputs["composite"][(0, ..., *core)])
        canvas.pending[region] = outputs["pending"][(0, 0, *core)] * 255
        return WindowState(own, outputs["next_state"][(0, ..., *offset_window(own, window))], inputs["phase"][:, 0, 0])


def _make_initial_state(window: Window) -> dict[str, Array]:
    width, height = get_window_size(window)
    shapes = {
        "state": (PLANE_COUNT, height, width),
        "motion": (3, MOTION_GRID_SIZE, MOTION_GRID_SIZE),
        "phase": (2, 1, 1),
    }
    return {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}
