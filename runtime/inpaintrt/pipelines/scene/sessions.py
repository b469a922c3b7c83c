"""The graphs of a scene model besides its own, which are opened on first use."""

import threading
from collections.abc import Callable, Hashable
from functools import cached_property
from pathlib import Path

from inpaintrt.artifacts.engines import locate_companions
from inpaintrt.artifacts.metadata import GraphInfo, GraphSource, read_graph_bytes
from inpaintrt.artifacts.stages import SMOOTH_TENSORS, locate_stage
from inpaintrt.artifacts.subgraph import find_tensor, select_outputs
from inpaintrt.backends.registry import Model, get_backend, open_session
from inpaintrt.backends.session import InferenceSession
from inpaintrt.errors import InputError


def select_smooth_graph(graph: GraphSource, info: GraphInfo) -> bytes | None:
    """Return the crop graph `graph` up to its texture stage, or None if it has none or does not name its tensors."""
    if "texture" not in info.stages or info.frame_size:
        return None
    tensor = find_tensor(model := read_graph_bytes(graph), SMOOTH_TENSORS)
    return select_outputs(model, {"output": tensor}) if tensor else None


class SceneSessions:
    """It may be called from any thread, and the caller closes `model`."""

    def __init__(self, model: Model) -> None:
        self.model, self._source = model, model.sources["scene"]
        self._sessions: dict[Hashable, InferenceSession] = {}
        self._lock = threading.Lock()
        self._is_closed = False
        self.is_engine = isinstance(self._source, Path) and self._source.suffix == ".engine"
        self._companions = locate_companions(Path(str(self._source))) if self.is_engine else {}

    @cached_property
    def smooth_graph(self) -> GraphSource | None:
        if self.is_engine:
            return self._companions.get("smooth")
        return select_smooth_graph(self._source, self.model.main.info)

    def get_crop(self, texture: bool) -> InferenceSession:
        """Return the model's own graph or, without `texture`, the part before its texture stage if there is one."""
        model = self.model
        if texture or "texture" not in model.main.info.stages or model.main.info.frame_size:
            return model.main
        if open_variant := get_backend(model.backend).open_variant:
            return self._get_session("smooth", lambda: open_variant(model.main, None, False))
        if not (graph := self.smooth_graph):
            return model.main
        return self._get_session("smooth", lambda: open_session(graph, model.backend, model.memory))

    def get_stage(self, name: str, backend: str | None = None, **axes: int) -> InferenceSession:
        """Return a stage's session, by default on the model's backend, with `axes` pinned."""
        graph = (None if backend else self._companions.get(name)) or locate_stage(name)
        return self._get_session(
            (name, backend, *axes.items()),
            lambda: open_session(graph, backend or self.model.backend, self.model.memory, axes),
        )

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            while self._sessions:
                self._sessions.popitem()[1].close()

    def _get_session(self, key: Hashable, open_graph: Callable[[], InferenceSession]) -> InferenceSession:
        with self._lock:
            if self._is_closed:
                raise InputError("the model is closed")
            if key not in self._sessions:
                self._sessions[key] = open_graph()
            return self._sessions[key]
