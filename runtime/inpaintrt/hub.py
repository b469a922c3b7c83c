"""Downloading pretrained weights from Hugging Face. Only the `train` and `select` extras import this module."""

from pathlib import Path

from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache

from inpaintrt.errors import InputError

_MAX_TIMEOUT_SECONDS = 24 * 3600  # httpcore2 raises OverflowError for a connect timeout of over 24 days


def download_file(repository: str, name: str, revision: str | None = None) -> Path:
    """Return the path of file `name` in the Hugging Face cache. A cached file needs no request.

    Raises:
        InputError: The file is not cached and cannot be downloaded.
    """
    if isinstance(cached := try_to_load_from_cache(repository, name, revision=revision), str):
        return Path(cached)
    constants.HF_HUB_DISABLE_TELEMETRY = True
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _MAX_TIMEOUT_SECONDS)
    try:
        return Path(hf_hub_download(repository, name, revision=revision))
    except Exception as error:  # the hub's client raises many unrelated types
        raise InputError(
            f"cannot download {repository} from huggingface.co ({type(error).__name__}): "
            "connect once, or copy it into the Hugging Face cache"
        ) from error
