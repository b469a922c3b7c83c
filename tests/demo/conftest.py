import pytest
from fastapi.testclient import TestClient

from inpaintrt_demo.api.app import create_api
from inpaintrt_demo.limits import Limits
from inpaintrt_demo.models import ModelRegistry
from inpaintrt_demo.ui.app import create_demo
from tests.demo.browser import launch_browser, open_page
from tests.demo.helpers import BlockingInpainter, encode_pixels, serve_in_thread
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


@pytest.fixture(scope="package")
def demo_app(models):
    return create_demo(models)


@pytest.fixture(scope="module")
def url(demo_app):
    with serve_in_thread(demo_app) as url:
        yield url


@pytest.fixture(scope="module")
def browser():
    with launch_browser() as browser:
        yield browser


@pytest.fixture(scope="module")
def shared_page(browser, url):
    with open_page(browser, url) as page:
        yield page


@pytest.fixture
def page(shared_page):
    """The page with new editors. Loading Gradio again would take longer than most tests."""
    shared_page.locator("inpaint-editor").evaluate_all("editors => editors.forEach(x => x.replaceWith(x.cloneNode()))")
    yield shared_page
    shared_page.unroute_all(behavior="ignoreErrors")
    shared_page.context.set_offline(False)


@pytest.fixture
def write_png(tmp_path):
    def write_png(name, pixels):
        (tmp_path / name).write_bytes(encode_pixels(pixels))
        return tmp_path / name

    return write_png
