"""Loading pretrained weights from Hugging Face."""

from collections.abc import Callable
from typing import TypeVar

import torch
from safetensors import safe_open
from torch import nn

from inpaintrt.hub import download_file

ModuleT = TypeVar("ModuleT", bound=nn.Module)


def load_frozen_network(repository: str, create_network: Callable[[], ModuleT], device: torch.device) -> ModuleT:
    """Return the result of `create_network` in evaluation mode, reading only the tensors that it has.

    Raises:
        InputError: The weights of `repository` are not cached and cannot be downloaded.
    """
    path = download_file(repository, "model.safetensors")
    network = create_network()
    with safe_open(path, "pt") as weights:
        state = {key: weights.get_tensor(key).to(x.dtype) for key, x in network.state_dict().items()}
    network.load_state_dict(state, assign=True)
    return network.requires_grad_(False).eval().to(device=device, memory_format=torch.channels_last)  # type: ignore[call-overload]
