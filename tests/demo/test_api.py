import re

import httpx
import numpy as np
import pytest

from inpaintrt import samples
from inpaintrt.io.decode import read_rgb
from inpaintrt_demo.api.fill import FILL_ROUTE
from inpaintrt_demo.api.iopaint import IOPAINT_ROUTE
from tests.demo.helpers import decode_pixels, encode_pixels
from tests.helpers import assert_cli_error, make_box_mask, start_server


def test_fills_match_the_library(client, files, photo, scene, face):
    response = client.post(FILL_ROUTE, files=files, data={"grow": "3"})
    assert (response.headers["content-type"], response.headers["x-backend"]) == ("image/png", "cpu")
    assert np.array_equal(decode_pixels(response.content), scene(photo, make_box_mask(photo), grow=3))

    paths = dict(zip(("image", "mask", "reference"), (*samples.FACE, samples.FACE_REFERENCE), strict=True))
    response = client.post(FILL_ROUTE, files={name: path.read_bytes() for name, path in paths.items()})
    assert np.array_equal(decode_pixels(response.content), face(*map(read_rgb, paths.values())))
    del paths["reference"]
    response = client.post(
        FILL_ROUTE, files={name: path.read_bytes() for name, path in paths.items()}, data={"model": "face"}
    )
    assert np.array_equal(decode_pixels(response.content), face(*map(read_rgb, paths.values())))
    assert 'inpaintrt_requests_total{route="/v1/fill",status="200"} 3.0' in client.get("/metrics").text


@pytest.mark.parametrize(
    ("change", "fields", "status", "cause"),
    [
        ({"image": b"text"}, {}, 400, "image is not a JPEG"),
        ({"mask": encode_pixels(np.eye(50, dtype=np.uint8))}, {}, 400, "aspect ratio"),
        ({"mask": None}, {}, 422, "mask: Field required"),
        ({"mask": None}, {"mask": "mask.png"}, 422, "mask: "),
        ({}, {"model": "../scene.onnx"}, 400, "no such model"),
        ({"mask": encode_pixels(~np.eye(120, 160, dtype=bool) * np.uint8(255))}, {}, 400, " hole=black "),
        ({}, {"grow": "-1"}, 422, "grow"),
        ({"image": encode_pixels(np.zeros((1100, 1000), np.uint8))}, {}, 413, "1 megapixels"),
        ({"image": bytes(1_100_000)}, {}, 413, "1 MB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_error_response_names_its_cause(client, files, change, fields, status, cause):
    response = client.post(
        FILL_ROUTE, files={name: data for name, data in (files | change).items() if data}, data=fields
    )
    assert response.status_code == status and cause in response.json()["detail"]


def test_the_command_offers_every_shipped_model_locally_and_its_docs_need_no_other_host(files):
    with (
        start_server("serve", "--backend", "cpu") as url,
        httpx.Client(base_url=url, trust_env=False, timeout=60) as client,
    ):
        assert url.startswith("http://127.0.0.1:")
        tasks = {name: model["task"] for name, model in client.get("/health").json()["models"].items()}
        assert list(tasks) == ["scene", "face", "scene-edge", "face-edge"]
        for task in ("scene", "face"):  # the first model of a task is its default
            assert next(name for name in tasks if tasks[name] == task) == tasks[f"{task}-edge"] == task
        assert client.post(FILL_ROUTE, files=files, data={"model": "scene-edge"}).status_code == 200
        links = re.findall(r'(?:src|href)="(.+?)"', client.get("/docs").text)
        assert len(links) >= 2 and all(link.startswith("/") and client.get(link).is_success for link in links)
        assert {FILL_ROUTE, IOPAINT_ROUTE} <= client.get("/openapi.json").json()["paths"].keys()
        assert_cli_error("cannot listen", "serve", "--model", "scene", "--port", url.rpartition(":")[2])
