"""The `demo` command takes no path or URL, and leaves no file."""

import socket

import httpx
import pytest

from inpaintrt import samples
from tests.demo.helpers import TIMEOUT_SECONDS
from tests.helpers import start_server


@pytest.fixture(scope="module")
def temporary_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("server")


@pytest.fixture(scope="module")
def client(temporary_directory):
    """`start_server` asserts at the end that the server printed no traceback."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("TMPDIR", str(temporary_directory))
        with start_server("demo", "--backend", "cpu", "--model", "scene") as url:
            monkeypatch.undo()
            with httpx.Client(base_url=url, trust_env=False, timeout=TIMEOUT_SECONDS) as client:
                yield client


def test_no_path_or_url_is_taken_from_a_client(client):
    assert client.base_url.host == "127.0.0.1"
    assert "default-src 'self'" in client.get("/").headers["content-security-policy"]
    for name in (str(samples.FACE[0]), str(client.base_url.join("favicon.ico"))):
        file = {"path": name, "meta": {"_type": "gradio.FileData"}}
        assert client.post("/gradio_api/queue/join", json={"data": [file], "fn_index": 0}).status_code == 403
        assert client.get(f"/gradio_api/file={name}").status_code == 403
        body = {"names": [name], "backends": ["cpu"], "size": 256}
        assert "select at least one" in client.post("/editor/benchmark", json=body).json()["detail"]
    assert client.get("/editor/examples/cat.jpg").status_code == 200
    assert client.get("/editor/examples/__init__.py").status_code == 404


def test_no_photo_is_stored(client, files, temporary_directory):
    image = files["image"] + bytes(2_000_000)  # large enough for Starlette to spool it to disk
    layers = b'[{"type": "brush", "width": 20, "points": [[50, 50]]}]'
    response = client.post("/editor/fill", files={"image": image, "layers": layers}, data={"model": "scene"})
    assert (response.status_code, response.headers["cache-control"]) == (200, "no-store")
    assert client.post("/gradio_api/upload", files={"files": image}).status_code == 403
    assert not [path for path in temporary_directory.rglob("*") if path.is_file() and path.stat().st_size > 1000]


@pytest.mark.parametrize("route", ["/editor/preview", "/editor/benchmark"])
def test_an_abandoned_upload_prints_no_traceback(client, route):
    with socket.create_connection((client.base_url.host, client.base_url.port)) as connection:
        connection.sendall(
            f"POST {route} HTTP/1.1\r\nHost: {client.base_url.host}\r\nContent-Length: 9999\r\n"
            "Content-Type: multipart/form-data; boundary=x\r\n\r\n--x".encode()
        )
        assert client.get("/").status_code == 200
    assert client.get("/").status_code == 200
