"""The base class of datasets, and the files that they read."""

from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
from numpy.random import Generator
from torch import Tensor
from torch.utils.data import Dataset

from inpaintrt.arrays import Tensors
from inpaintrt_train.config import TrainingConfig

Batch = dict[str, Tensor]


@dataclass(frozen=True)
class DataSources:
    """The data options of `inpaintrt train`. `directories` is `--data`, and the others have their flags' names."""

    directories: list[Path]
    masks: Path | None = None
    landmarks: Path | None = None
    identities: Path | None = None
    backgrounds: Path | None = None
    holdout: float = 0.02
    fonts: Path | None = None

    def list_given_options(self) -> list[str]:
        return [field.name for field in fields(self) if isinstance(getattr(self, field.name), Path)]


class SeededDataset(Dataset[Tensors]):
    """An infinite dataset in which the index seeds each sample, so that a resumed run sees the same samples."""

    independent_keys: tuple[str, ...] = ()  # entries that the device pool may pair with any other sample

    def __init__(self, config: TrainingConfig) -> None:
        self.config = config

    def __getitem__(self, index: int) -> Tensors:
        return self.generate_sample(np.random.default_rng([self.config.seed, index]))

    def generate_sample(self, rng: Generator) -> Tensors:
        raise NotImplementedError

    def augment_batch(self, batch: Batch, step: int) -> Batch:
        """Augment a batch that is already on the training device."""
        return batch

    def is_downscaled(self, step: int) -> bool:
        """Return whether `augment_batch` reduces the image size at `step`."""
        return False
