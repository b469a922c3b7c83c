"""The GPU benchmark's workloads, as far as they need no GPU."""

import pytest

from benchmarks.gpu.variants import BASELINE, list_variants
from benchmarks.gpu.workloads import WORKLOADS
from inpaintrt.artifacts.metadata import InputShape, read_info
from tests.helpers import read_shipped_graph


@pytest.mark.parametrize("workload", WORKLOADS.values(), ids=WORKLOADS)
def test_a_workload_has_its_graphs_inputs_and_compares_a_backend_with_the_baseline(workload):
    crop = read_info(read_shipped_graph("scene-edge"))
    info = workload.frame.make_info(crop) if workload.frame else crop
    expected = info.make_zero_inputs(InputShape(1, *workload.hole_mask.shape))
    actual = workload.make_inputs(info)
    assert [(x.shape, x.dtype) for x in actual.values()] == [(x.shape, x.dtype) for x in expected.values()]
    names = list_variants(workload)
    assert BASELINE in names and any(name.endswith("cuda backend") for name in names)
