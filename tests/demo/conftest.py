import pytest
from fastapi.testclient import TestClient

from inpaintrt_demo.api.app import create_api
from inpaintrt_demo.limits import Limits
from inpaintrt_demo.models import ModelRegistry
from tests.demo.helpers import BlockingInpainter, encode_pixels
from tests.helpers import make_box_mask


@pytest.fixture(scope="package")
def models():
    return ModelRegistry(["scene", "face"], "cpu")


@pytest.fixture
def client(models):
    with TestClient(create_api(models, Limits(queue=1, body_megabytes=1, megapixels=1))) as client:
        yield client


@pytest.fixture
def blocking_inpainter(models, monkeypatch):
    """Replaces the scene model of `models`."""
    inpainter = BlockingInpainter(models.inpainters["scene"])
    monkeypatch.setitem(models.inpainters, "scene", inpainter)
    yield inpainter
    inpainter.release.set()


@pytest.fixture
def files(photo):
    return {"image": encode_pixels(photo), "mask": encode_pixels(make_box_mask(photo))}
