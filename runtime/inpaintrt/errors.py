"""Error types that callers can act on."""


class InputError(Exception):
    """An argument or an input file is invalid. The message is one line that names the cause and the fix."""


class BackendUnavailableError(InputError):
    """A backend cannot run on this machine."""


class DamagedArtifactError(InputError):
    """A stored model, bundle or engine is truncated, corrupt or inconsistent with its metadata."""


class SelectionUnavailableError(InputError):
    """The `select` extra is not installed, or its model cannot be downloaded."""


def format_install_hint(extra: str) -> str:
    """Return the instruction that installs the optional dependency group `extra`."""
    return f'run pip install ".[{extra}]" in the inpaintrt checkout'
