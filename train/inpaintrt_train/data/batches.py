"""The batches of a run, on its device. Each depends only on the seed and the step, so a resumed run sees the same."""

import itertools
from collections.abc import Iterator

import numpy as np
import torch
from accelerate import Accelerator
from accelerate.utils import send_to_device
from torch.utils.data import DataLoader

from inpaintrt_train.data.dataset import Batch, SeededDataset

_POOLED_STEPS = 256


def iterate_batches(
    dataset: SeededDataset, first_step: int, accelerator: Accelerator, worker_count: int | None
) -> Iterator[Batch]:
    """Yield this process's batches from `first_step`. By default, only a GPU run uses workers: up to 12."""
    config = dataset.config
    batches = _load_batches(
        dataset, first_step, -(-config.batch_size // config.sample_reuse), accelerator, worker_count
    )
    return batches if config.sample_reuse == 1 else _sample_from_pool(dataset, first_step, batches)


def _load_batches(
    dataset: SeededDataset, first_step: int, batch_size: int, accelerator: Accelerator, worker_count: int | None
) -> Iterator[Batch]:
    rank, world_size, on_gpu = accelerator.process_index, accelerator.num_processes, accelerator.device.type == "cuda"
    starts = ((step * world_size + rank) * batch_size for step in itertools.count(first_step))
    idle_cores = min(12, torch.multiprocessing.cpu_count() // world_size - 1) if on_gpu else 0
    loader = DataLoader(
        dataset,
        batch_sampler=(list(range(start, start + batch_size)) for start in starts),
        num_workers=max(idle_cores, 0) if worker_count is None else worker_count,
        pin_memory=on_gpu,
        generator=torch.Generator(),  # does not advance the global random state
    )
    return (send_to_device(batch, accelerator.device, non_blocking=True) for batch in loader)


def _sample_from_pool(dataset: SeededDataset, first_step: int, new_batches: Iterator[Batch]) -> Iterator[Batch]:
    """Draw from a ring buffer of the latest samples on the device, so that a GPU does not wait for the CPU."""
    pool: Batch = {}
    for load_index, new_batch in enumerate(new_batches, first_step):
        for name, tensor in new_batch.items():
            if load_index == first_step:
                pool[name] = tensor.new_empty(_POOLED_STEPS, *tensor.shape)
            pool[name][load_index % _POOLED_STEPS] = tensor
        if (step := load_index - _POOLED_STEPS + 1) >= first_step:
            rng = np.random.default_rng([dataset.config.seed, step, 1])
            indices = torch.from_numpy(rng.integers(_POOLED_STEPS * len(tensor), size=(2, dataset.config.batch_size)))
            indices = (indices.pin_memory() if tensor.is_cuda else indices).to(tensor.device, non_blocking=True)
            yield {name: x.flatten(0, 1)[indices[int(name in dataset.independent_keys)]] for name, x in pool.items()}
