"""FID (Heusel et al. 2017) and KID (Binkowski et al. 2018), on torchvision's Inception v3 weights."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

from inpaintrt.arrays import Array
from inpaintrt_train.evaluation.metrics import get_scoring_device
from inpaintrt_train.network import from_uint8
from inpaintrt_train.pretrained import load_frozen_network

INCEPTION_WEIGHTS = "timm/inception_v3.tv_in1k"
_INCEPTION_SIZE = 299
_KID_BLOCK_SIZE = 1000  # bounds the memory of the kernel matrices


@cache
def load_inception() -> nn.Module:
    """Return Inception v3 without its classifier. Raises InputError if its weights cannot be downloaded."""

    def create_network() -> nn.Module:
        import timm

        with torch.device("meta"):
            return timm.create_model("inception_v3", num_classes=0)

    return load_frozen_network(INCEPTION_WEIGHTS, create_network, get_scoring_device())


@torch.no_grad()
def extract_features(images: Sequence[Array]) -> Array:
    """Return the [N,2048] pooled features of uint8 RGB images of one size. These weights take values in [-1, 1]."""
    batch = from_uint8(torch.tensor(np.stack(images), device=get_scoring_device()))
    return load_inception()(F.interpolate(batch, _INCEPTION_SIZE, mode="bilinear")).cpu().numpy()


def compute_fid(prediction: Array, target: Array) -> float:
    """Return the Fréchet distance between the Gaussians of two [N,D] sets, with N of at least 2.

    With covariances A'A and B'B, the trace of the square root of their product is the nuclear norm of AB'. This is
    exact for N < D too, where a matrix square root is ill-conditioned.
    """
    sets = [x.astype(np.float64) for x in (prediction, target)]
    a, b = (np.linalg.qr((x - x.mean(0)) / np.sqrt(len(x) - 1), "r") for x in sets)
    mean_distance = np.square(sets[0].mean(0) - sets[1].mean(0)).sum()
    return max(float(mean_distance + np.square(a).sum() + np.square(b).sum() - 2 * np.linalg.norm(a @ b.T, "nuc")), 0.0)


def compute_kid(prediction: Array, target: Array) -> float:
    """Return the squared MMD under the cubic kernel between two paired [N,D] sets, with N of at least 2.

    A fill is not independent of its own photo, so that pair is excluded, as in the U-statistic of Gretton et al.
    (2012, lemma 6). Including it would bias the estimate below zero.
    """

    def compute_kernel_mean(x: Array, y: Array) -> float:
        kernel = (x.astype(np.float64) @ y.T / x.shape[1] + 1) ** 3
        return float((kernel.sum() - kernel.trace()) / (len(x) * (len(x) - 1)))

    block_count = -(-len(target) // _KID_BLOCK_SIZE)
    blocks = ((prediction[index::block_count], target[index::block_count]) for index in range(block_count))
    estimates = [
        compute_kernel_mean(x, x) + compute_kernel_mean(y, y) - 2 * compute_kernel_mean(x, y) for x, y in blocks
    ]
    return float(np.mean(estimates))
