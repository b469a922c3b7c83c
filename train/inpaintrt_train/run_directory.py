"""A run on disk: its settings, its latest checkpoint and the state that resumes it."""

import json
import pickle
from pathlib import Path
from typing import Any

import torch

from inpaintrt.errors import DamagedArtifactError, InputError
from inpaintrt.io.file_types import RUN_CHECKPOINT_NAME
from inpaintrt.io.files import open_atomic_path, write_atomically
from inpaintrt_train.config import flatten_settings
from inpaintrt_train.migrations import RUN_FORMAT

_MUTABLE_SETTINGS = ("steps", "minutes")  # the only settings that a resumed run may change


class RunDirectory:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.checkpoint_path = path / RUN_CHECKPOINT_NAME
        self._state_path = path / "state.pt"

    def read_settings(self) -> dict[str, Any]:
        """Return the flattened settings of the stored run, or an empty dictionary if there is none."""
        return flatten_settings(self._read_state(mmap=True)["settings"]) if self._state_path.exists() else {}

    def load_state(self, settings: dict[str, Any]) -> dict[str, Any] | None:
        """Return the state to resume from, or None for a new run.

        Raises:
            InputError: The stored run has other `settings`, or the directory holds a checkpoint without a state.
        """
        if not self._state_path.exists():
            if self.checkpoint_path.exists():
                raise InputError(
                    f"{self.checkpoint_path} exists but cannot be resumed: pass it to --init with a new --out"
                )
            return None
        state, settings = self._read_state(), flatten_settings(settings)
        for name, stored_value in flatten_settings(state["settings"]).items():
            if name not in _MUTABLE_SETTINGS and settings.get(name) != stored_value:
                raise InputError(
                    f"{self.path} holds a run with {name}={stored_value}, not {settings.get(name)}: "
                    "leave that setting out to resume, or choose a new --out"
                )
        return state

    def _read_state(self, mmap: bool = False) -> dict[str, Any]:
        try:
            state = torch.load(self._state_path, "cpu", weights_only=True, mmap=mmap)
        except (RuntimeError, pickle.UnpicklingError, EOFError, OSError) as error:
            raise DamagedArtifactError(
                f"{self._state_path} is damaged: pass {self.checkpoint_path} to --init with a new --out"
            ) from error
        return RUN_FORMAT.upgrade_document(state, self._state_path)

    def save_state(self, settings: dict[str, Any], state: dict[str, Any]) -> None:
        write_atomically(self.path / "settings.json", json.dumps(settings, indent=2).encode())
        header = {"format_version": RUN_FORMAT.version, "settings": settings}
        # Given a path, PyTorch reports a full disk as a RuntimeError.
        with open_atomic_path(self._state_path) as temporary_path, temporary_path.open("wb") as file:
            torch.save(state | header, file)
