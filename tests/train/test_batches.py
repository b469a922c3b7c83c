from itertools import islice
from types import SimpleNamespace

import numpy as np
import torch

from inpaintrt_train.config import TrainingConfig
from inpaintrt_train.data.batches import iterate_batches
from inpaintrt_train.data.dataset import SeededDataset

ONE_CPU = SimpleNamespace(process_index=0, num_processes=1, device=torch.device("cpu"))


class IndexDataset(SeededDataset):
    independent_keys = ("mask",)
    sample_count = 0

    def __getitem__(self, index):
        self.sample_count += 1
        return dict.fromkeys(("image", "label", "mask"), np.array(index))


def make_dataset():
    return IndexDataset(
        TrainingConfig(size=32, batch_size=8, sample_reuse=4, steps=1, learning_rate=1, loss_weights={})
    )


def test_a_pool_loads_a_quarter_of_each_batch_and_shuffles_only_independent_keys():
    stream = iterate_batches(dataset := make_dataset(), 0, ONE_CPU, 0)
    next(stream)
    initial_count, later = dataset.sample_count, list(islice(stream, 300))
    assert dataset.sample_count - initial_count == 300 * 2
    assert all(len(batch["image"]) == 8 and torch.equal(batch["image"], batch["label"]) for batch in later)
    assert not torch.equal(later[0]["image"], later[0]["mask"])
    assert later[-1]["image"].min() >= 600


def test_a_pool_resumes_with_the_same_batches():
    whole, resumed = iterate_batches(make_dataset(), 0, ONE_CPU, 0), iterate_batches(make_dataset(), 37, ONE_CPU, 0)
    torch.testing.assert_close(list(islice(whole, 37, 40)), list(islice(resumed, 3)))
