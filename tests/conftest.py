import gc
import os

import pytest
from hypothesis import settings

from inpaintrt import Inpainter, samples
from inpaintrt.io.decode import read_rgb

settings.register_profile("quick", derandomize=True, max_examples=30, deadline=None, database=None)
settings.load_profile("quick")
if "PYTEST_XDIST_WORKER" in os.environ:
    # The workers already fill the cores, where a second thread only spins: it doubles ONNX Runtime's CPU time.
    os.environ["OMP_NUM_THREADS"] = os.environ["ORT_INTRA_OP_NUM_THREADS"] = "1"
# For workers and subprocesses: glibc reuses freed tensors' pages, and asks for transparent huge pages. In a virtual
# machine, each saves about a tenth of the CPU time.
MALLOC_TUNABLES = {"mmap_max": 0, "trim_threshold": 1 << 30, "hugetlb": 1}
os.environ.setdefault("GLIBC_TUNABLES", ":".join(f"glibc.malloc.{name}={x}" for name, x in MALLOC_TUNABLES.items()))


def pytest_collection_modifyitems(items):
    """Start the longest tests first, so that no worker is left running one alone at the end."""
    items.sort(key=lambda item: item.get_closest_marker("slow") is None)


def pytest_collection_finish():
    gc.freeze()  # every full collection would otherwise traverse PyTorch and Gradio


def pytest_unconfigure():
    gc.unfreeze()


@pytest.fixture(autouse=True)
def isolate_engine_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("INPAINTRT_CACHE", str(tmp_path / "cache"))


@pytest.fixture(scope="session")
def scene():
    return Inpainter("scene", "cpu")


@pytest.fixture(scope="session")
def scene_edge():
    return Inpainter("scene-edge", "cpu")


@pytest.fixture(params=["scene", "scene_edge"])
def each_scene(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def face():
    return Inpainter("face", "cpu")


@pytest.fixture(scope="session")
def face_edge():
    return Inpainter("face-edge", "cpu")


@pytest.fixture
def photo():
    return read_rgb(samples.SCENES["coffee"][0])[100:220, 200:360].copy()
