"""Downloading and loading SAM 2.1."""

from collections.abc import Iterator
from contextlib import contextmanager

from transformers import Sam2VideoModel
from transformers.utils import logging

from inpaintrt.errors import InputError, SelectionUnavailableError
from inpaintrt.hub import download_file

REPOSITORY = "facebook/sam2.1-hiera-tiny"
_REVISION = "de431c4043854a71d8101e17995dfe596bf101a5"


def load_model() -> Sam2VideoModel:
    """Return the model on the CPU. The first call downloads it, with a progress bar on stderr.

    Raises:
        SelectionUnavailableError: The download failed.
    """
    try:
        paths = [download_file(REPOSITORY, name, _REVISION) for name in ("config.json", "model.safetensors")]
    except InputError as error:
        raise SelectionUnavailableError(str(error)) from error
    with _suppress_loading_output():
        return Sam2VideoModel.from_pretrained(paths[0].parent)


@contextmanager
def _suppress_loading_output() -> Iterator[None]:
    """Hide a second progress bar, and a deprecation warning about a key of the published configuration."""
    verbosity = logging.get_verbosity()
    hook = logging.set_tqdm_hook(lambda factory, args, kwargs: factory(*args, **kwargs | {"disable": True}))
    logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        logging.set_tqdm_hook(hook)
