import pytest
from accelerate import Accelerator
from accelerate.state import AcceleratorState

from inpaintrt import samples
from inpaintrt.io.decode import Photo, read_rgb
from inpaintrt.io.encode import write_photo


@pytest.fixture
def people(tmp_path):
    for name in ("a/1", "a/2", "b/1", "b/2"):
        write_photo(
            Photo(read_rgb(samples.FACE_REFERENCE)[:, :: -1 if "2" in name else 1]), tmp_path / "people" / f"{name}.png"
        )
    return tmp_path / "people"


@pytest.fixture(autouse=True)
def reset_accelerator(monkeypatch):
    """Accelerate keeps one precision for a process, and these tests start many runs in one."""

    def create_accelerator(**options):
        AcceleratorState._reset_state(reset_partial_state=True)
        return Accelerator(**options)

    monkeypatch.setattr("inpaintrt_train.trainer.Accelerator", create_accelerator)


@pytest.fixture
def photos(tmp_path):
    for name, (path, _) in samples.SCENES.items():
        write_photo(Photo(read_rgb(path)[::4, ::4]), tmp_path / "photos" / f"{name}.png")
    return tmp_path / "photos"
