"""Synthetic weights for presets that ship untrained: every layer affects the output, at a trained network's scale."""

from pathlib import Path

import numpy as np
import torch
from torch import nn

from inpaintrt import samples
from inpaintrt.arrays import crop_center_square
from inpaintrt.io.decode import read_rgb
from inpaintrt_train.checkpoint import SHIPPED_DIRECTORY, save_checkpoint
from inpaintrt_train.data.masks import generate_hole
from inpaintrt_train.network import Network, from_uint8, known_from_mask
from inpaintrt_train.registry import list_presets


@torch.no_grad()
def create_synthetic_network(kind: str, preset: str, **config_changes: object) -> Network:
    torch.manual_seed(0)
    spec = list_presets(kind)[preset]
    network = spec.network_type(spec.presets[preset].network_config.model_copy(update=config_changes))
    for weight in network.parameters():
        if not weight.any():  # a zero-initialized layer would hide faults in the layers before it
            weight.normal_(0, 0.3 * weight[0].numel() ** -0.5 if weight.ndim > 1 else 0.1)
    return network.eval()


@torch.no_grad()
def write_synthetic_checkpoint(kind: str, preset: str, path: Path, **config_changes: object) -> Path:
    """Its batch norms have the statistics of the sample photos."""
    network = create_synthetic_network(kind, preset, **config_changes)
    norms = [layer for layer in network.modules() if isinstance(layer, nn.BatchNorm2d)]
    if norms:
        for norm in norms:
            norm.momentum = 1.0
        size, rng = getattr(network.config, "size", 256), np.random.default_rng(0)
        photos = np.stack([crop_center_square(read_rgb(photo), size) for photo, _ in samples.SCENES.values()])
        holes = np.stack([generate_hole(rng, size, 0.2, 0.4)[..., None] for _ in photos])
        network.train()(from_uint8(torch.tensor(photos)), known_from_mask(torch.tensor(holes)))
    save_checkpoint(network, path)
    return path


def prepare_checkpoints(directory: Path) -> dict[str, str | Path]:
    """Return the scene and face checkpoints by "KIND PRESET": synthetic ones for `paper`, and all shipped ones."""
    synthetic = {
        f"{kind} paper": write_synthetic_checkpoint(kind, "paper", directory / f"{kind}.safetensors")
        for kind in ("scene", "face")
    }
    shipped = {path.stem.replace("-", " "): path.stem for path in sorted(SHIPPED_DIRECTORY.glob("*-*.safetensors"))}
    return {**synthetic, **shipped}
