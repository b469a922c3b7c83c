"""The models that a server offers, loaded and warmed up once."""

import logging
import threading
from collections.abc import Sequence
from pathlib import Path

from inpaintrt import Inpainter, InputError, Selector, TextFinder

log = logging.getLogger("inpaintrt")


class ModelRegistry:
    """Clients select a model by name, never by path. Face models share the first scene model.

    Args:
        sources: Shipped names or paths. A model's name is the last component of its path.
        backend: The backend for every model.

    Raises:
        InputError: Two sources have the same name, or one cannot be opened.
    """

    def __init__(self, sources: Sequence[str], backend: str) -> None:
        self.sources = {Path(source).name: source for source in sources}
        if len(self.sources) < len(sources):
            raise InputError("two models have the same file name: rename one")
        scene_source, scene = _open_first_scene_model(sources, backend)
        self.inpainters = {
            name: scene if source == scene_source else Inpainter(source, backend, scene=scene)
            for name, source in self.sources.items()
        }
        self._selector: Selector | None = None
        self._text_finder: TextFinder | None = None
        self._backend, self._lock = backend, threading.Lock()
        for name, inpainter in self.inpainters.items():
            inpainter.warm_up()
            log.info("%s is ready (backend %s, %s)", name, inpainter.backend, inpainter.precision)

    def get_selector(self) -> Selector:
        """Return the shared selector, whose model loads on first use. Raises SelectionUnavailableError."""
        with self._lock:
            self._selector = self._selector or Selector()
            return self._selector

    def get_text_finder(self) -> TextFinder:
        """Return the shared text finder, which loads on first use."""
        with self._lock:
            self._text_finder = self._text_finder or TextFinder(backend=self._backend)
            return self._text_finder

    def list_names(self, task: str) -> list[str]:
        """Return the names of the models for `task`, "scene" or "face"."""
        return [name for name, inpainter in self.inpainters.items() if inpainter.task == task]

    def get_inpainter(self, name: str | None, task: str) -> Inpainter:
        """Return the model called `name` or, without a name, the first model for `task`.

        Raises:
            InputError: No such model is loaded.
        """
        if name and name not in self.inpainters:
            raise InputError(f"there is no such model here: choose from {', '.join(self.inpainters)}")
        if not name and not self.list_names(task):
            raise InputError(f"no {task} model is loaded: start the server with --model {task}")
        return self.inpainters[name or self.list_names(task)[0]]


def _open_first_scene_model(sources: Sequence[str], backend: str) -> tuple[str, Inpainter]:
    """Fall back to the shipped model. A model's task is known only once it is open."""
    for source in sources:
        inpainter = Inpainter(source, backend)
        if inpainter.task == "scene":
            return source, inpainter
        inpainter.close()
    return "scene", Inpainter("scene", backend)
