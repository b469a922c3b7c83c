"""Overload, timeouts and disconnects, over real sockets."""

import base64
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from unittest import mock

import httpx
import pytest

from inpaintrt import InputError
from inpaintrt_demo.api import responses, workers
from inpaintrt_demo.api.app import create_api
from inpaintrt_demo.api.fill import FILL_ROUTE
from inpaintrt_demo.api.iopaint import IOPAINT_ROUTE
from inpaintrt_demo.limits import Limits
from inpaintrt_demo.ui.app import create_demo
from tests.demo.helpers import TIMEOUT_SECONDS, serve_in_thread, wait_until

BODY_SECONDS = 3
short_body_timeout = pytest.mark.parametrize("body_seconds", [BODY_SECONDS])


@pytest.fixture
def body_seconds():
    return TIMEOUT_SECONDS


@pytest.fixture
def client(models, body_seconds, monkeypatch):
    """A client of a server with one worker and two queue slots."""
    monkeypatch.setattr(workers, "WORKER_COUNT", 1)
    with (
        serve_in_thread(create_api(models, Limits(queue=2, body_seconds=body_seconds))) as url,
        httpx.Client(base_url=url, trust_env=False, timeout=TIMEOUT_SECONDS) as client,
    ):
        yield client


def start_request(client, route, files, byte_count=None, data=None):
    """Send a request, or the first `byte_count` bytes of its body, and return the open connection."""
    fields = {name: base64.b64encode(content).decode() for name, content in files.items()}
    body = {"json": fields} if route == IOPAINT_ROUTE else {"files": files, "data": data}
    request = client.build_request("POST", route, **body)
    connection = HTTPConnection(request.url.host, request.url.port, timeout=TIMEOUT_SECONDS)
    connection.request("POST", route, request.read()[:byte_count], dict(request.headers))
    return connection


def wait_for_metric(client, line):
    wait_until(lambda: line in client.get("/metrics").text.splitlines())


@short_body_timeout
def test_a_full_queue_rejects_requests_and_waiting_does_not_time_out(client, files, blocking_inpainter):
    with ThreadPoolExecutor(2) as pool:
        futures = [pool.submit(client.post, FILL_ROUTE, files=files) for _ in range(2)]
        wait_for_metric(client, "inpaintrt_queue 2.0")
        rejection, health = client.post(FILL_ROUTE, files=files), client.get("/health")
        time.sleep(BODY_SECONDS)
        blocking_inpainter.release.set()
    assert (rejection.status_code, rejection.headers["retry-after"], health.status_code) == (503, "1", 200)
    assert [future.result().status_code for future in futures] == [200, 200]
    assert client.post(FILL_ROUTE, files=files).status_code == 200


@pytest.mark.parametrize("route", [FILL_ROUTE, IOPAINT_ROUTE])
def test_a_disconnect_frees_the_slot_and_cancels_the_job(client, files, blocking_inpainter, monkeypatch, route):
    encoded_photos = []
    monkeypatch.setattr(responses, "encode_photo", lambda photo, _: encoded_photos.append(photo) or b"")
    running = start_request(client, route, files)
    wait_until(lambda: blocking_inpainter.started_count == 1)
    for byte_count in (None, None, 100):  # more requests than slots: two queued, one still uploading
        queued = start_request(client, route, files, byte_count)
        wait_for_metric(client, "inpaintrt_queue 2.0")
        queued.close()
        wait_for_metric(client, "inpaintrt_queue 1.0")
    running.close()
    wait_for_metric(client, f'inpaintrt_requests_total{{route="{route}",status="499"}} 4.0')
    wait_for_metric(client, "inpaintrt_queue 0.0")

    blocking_inpainter.release.set()
    assert client.post(FILL_ROUTE, files=files).status_code == 200
    assert (blocking_inpainter.started_count, len(encoded_photos)) == (2, 1)


@pytest.fixture
def blocking_encoder(models, monkeypatch):
    """Stands for the selection model's download, which lasts until the test ends."""
    release = threading.Event()

    def encode_file(*_):
        release.wait(TIMEOUT_SECONDS)
        raise InputError("the test has ended")

    monkeypatch.setattr(models, "_selector", selector := mock.Mock(**{"encode_file.side_effect": encode_file}))
    yield selector.encode_file
    release.set()


@pytest.mark.parametrize("route", ["/v1/select", FILL_ROUTE, "/editor/select", "/editor/subtract"])
def test_a_cancelled_selection_does_not_block_a_fill(models, files, blocking_encoder, monkeypatch, route):
    monkeypatch.setattr(workers, "WORKER_COUNT", 1)
    is_demo, layers = route.startswith("/editor"), b'[{"type": "brush", "width": 20, "points": [[50, 50]]}]'
    with (
        serve_in_thread(create_demo(models) if is_demo else create_api(models, Limits())) as url,
        httpx.Client(base_url=url, trust_env=False, timeout=TIMEOUT_SECONDS / 2) as client,
    ):
        fields = {"point": "5,5", "prompts": '[{"kind": "exclude", "coordinates": [5, 5]}]'}
        connection = start_request(client, route, {"image": files["image"]}, data=fields)
        wait_until(lambda: blocking_encoder.called)
        connection.close()
        fill_route = "/editor/fill" if is_demo else FILL_ROUTE
        assert client.post(fill_route, files=files | {"layers": layers}, data={"model": "scene"}).status_code == 200


@short_body_timeout
def test_a_stalled_body_times_out(client, files):
    connection = start_request(client, FILL_ROUTE, files, byte_count=100)
    assert connection.getresponse().status == 408
    connection.close()
