"""The command line, failing if a DistributedDataParallel outlives its process group. That can deadlock at exit."""

import gc

from torch import distributed
from torch.nn.parallel import DistributedDataParallel

from inpaintrt.cli import main

destroy = distributed.destroy_process_group


def destroy_last(group):
    assert DistributedDataParallel not in map(type, gc.get_objects())
    destroy(group)


distributed.destroy_process_group = destroy_last
main()
