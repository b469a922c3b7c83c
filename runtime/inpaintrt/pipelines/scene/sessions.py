"""The inference sessions of a scene model: its network, and the stages, which are opened on first use."""

import threading
from collections.abc import Hashable

from inpaintrt.arrays import Array, Tensors
from inpaintrt.artifacts.stages import locate_stage
from inpaintrt.backends.registry import Model, open_session
from inpaintrt.backends.session import InferenceSession
from inpaintrt.errors import InputError


class StageSessions:
    """A `StageRunner` on host arrays. It may be called from any thread, and the caller closes `model`."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._sessions: dict[Hashable, InferenceSession] = {}
        self._lock = threading.Lock()
        self._is_closed = False

    def __call__(self, stage: str, **inputs: Array) -> Tensors:
        return (self.model.main if stage == "network" else self.get_stage(stage))(**inputs)

    def get_stage(self, name: str, backend: str | None = None, **axes: int) -> InferenceSession:
        """Return a stage's session, by default on the model's backend, with `axes` pinned."""
        key = (name, backend, *axes.items())
        with self._lock:
            if self._is_closed:
                raise InputError("the model is closed")
            if key not in self._sessions:
                self._sessions[key] = open_session(
                    locate_stage(name), backend or self.model.backend, self.model.memory, axes
                )
            return self._sessions[key]

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            while self._sessions:
                self._sessions.popitem()[1].close()
