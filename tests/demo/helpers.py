"""Helpers for the tests of the servers."""

import contextlib
import io
import socket
import threading
import time

import numpy as np
import uvicorn
from PIL import Image

from inpaintrt.io.decode import Photo
from inpaintrt.io.encode import encode_photo

TIMEOUT_SECONDS = 120


def encode_pixels(pixels, file_format="PNG"):
    return encode_photo(Photo(pixels), file_format)


def decode_pixels(data):
    return np.asarray(Image.open(io.BytesIO(data)))


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)


@contextlib.contextmanager
def serve_in_thread(app):
    """Serve `app` on a free loopback port, and yield its URL."""
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=1))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


class BlockingInpainter:
    """Wraps an inpainter. Each call is counted, and then waits until `release` is set."""

    def __init__(self, inpainter):
        self._inpainter, self.release, self.started_count, self.finished_count = inpainter, threading.Event(), 0, 0

    def __getattr__(self, name):
        return getattr(self._inpainter, name)

    def __call__(self, *args, **kwargs):
        self.started_count += 1
        assert self.release.wait(TIMEOUT_SECONDS)
        result = self._inpainter(*args, **kwargs)
        self.finished_count += 1
        return result
