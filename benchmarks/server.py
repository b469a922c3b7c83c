"""The HTTP API on loopback: 16 clients and 1,000 requests, a tenth invalid, against the same work in-process."""

import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import httpx
import numpy as np
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.common import make_object_mask
from inpaintrt import Inpainter, samples
from inpaintrt.io.decode import Photo, decode_photo, read_rgb
from inpaintrt.io.encode import encode_photo
from inpaintrt_demo.api.fill import FILL_ROUTE
from tests.helpers import start_server

CLIENT_COUNT, REQUEST_COUNT, UPLOAD_COUNT, ROUND_COUNT = 16, 1000, 100, 5


def _make_uploads() -> list[dict[str, bytes]]:
    """Distinct 512 px photos and masks. Every tenth is invalid, in one of three ways."""
    rng, photo, uploads = np.random.default_rng(0), read_rgb(samples.FACE[0]), []
    for index in range(UPLOAD_COUNT):
        mask = make_object_mask(rng, photo.shape, rng.uniform(100, 400, 2), rng.uniform(60, 180))
        image = encode_photo(Photo(np.roll(photo, 5 * index, 1)), "JPEG")
        invalid_fields = [{"image": image[:9000]}, {"image": b"text"}, {"mask": encode_photo(Photo(mask[:100]), "PNG")}]
        uploads.append(
            {"image": image, "mask": encode_photo(Photo(mask), "PNG")}
            | (invalid_fields[index % 3] if index % 10 == 9 else {})
        )
    return uploads


def _measure_seconds(function: Callable[[int], object], indices: list[int], thread_count: int) -> float:
    start = time.perf_counter()
    with ThreadPoolExecutor(thread_count) as pool:
        for _ in pool.map(function, indices):
            pass
    return time.perf_counter() - start


def run_benchmark(data_directory: Path | None, output_directory: Path) -> dict[str, Any]:
    """Return the response counts, throughput and server memory. Neither directory is used."""
    uploads, inpaint, expected, outcomes = _make_uploads(), Inpainter("scene"), {}, []
    bodies = [
        (request.read(), request.headers) for request in (httpx.Request("POST", FILL_ROUTE, files=x) for x in uploads)
    ]

    def fill_in_process(upload_index: int) -> None:
        photo, mask = (decode_photo(content, name) for name, content in uploads[upload_index].items())
        expected[upload_index] = encode_photo(replace(photo, pixels=inpaint(photo.pixels, mask.pixels)), "PNG")

    with start_server("serve", "--model", "scene") as url:

        def send_request(*request: Any) -> tuple[int, bytes]:
            connection = HTTPConnection(url.removeprefix("http://"))
            connection.request(*request)
            response = connection.getresponse()
            result = response.status, response.read()
            connection.close()
            return result

        def fill_over_http(request_index: int) -> None:
            upload_index = request_index % UPLOAD_COUNT
            body, headers = bodies[upload_index]
            status, content = send_request("POST", FILL_ROUTE, body, dict(headers))
            is_correct = content == expected[upload_index] if upload_index in expected else status == 400
            outcomes.append(f"{status} {'correct' if is_correct else 'WRONG'}")

        valid_indices = [index for index in range(UPLOAD_COUNT) if index % 10 != 9]
        seconds, memory = Counter[str](), []
        for request_indices in np.array_split(range(REQUEST_COUNT), ROUND_COUNT):
            for thread_count in (1, 2):
                elapsed = _measure_seconds(fill_in_process, valid_indices, thread_count)
                seconds[f"in-process, {thread_count} threads"] += elapsed / len(valid_indices) / ROUND_COUNT
            elapsed = _measure_seconds(fill_over_http, request_indices.tolist(), CLIENT_COUNT)
            seconds["http"] += elapsed / (0.9 * REQUEST_COUNT)
            metrics = {
                family.name: family
                for family in text_string_to_metric_families(send_request("GET", "/metrics")[1].decode())
            }
            memory.append(metrics["process_resident_memory_bytes"].samples[0].value / 1e6)
    rates = {name: 1 / duration for name, duration in seconds.items()}
    return {"responses": Counter(outcomes), "fills per second": rates, "server MB after each fifth": memory}
