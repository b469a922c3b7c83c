"""Pipes, directories and network streams. Every server and receiver is the test's own, on the loopback interface."""

import http.server
import io
import json
import socket
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager
from pathlib import Path

import av
import numpy as np
import pytest

from inpaintrt import InputError
from inpaintrt.io.decode import read_rgb
from inpaintrt.io.video.holes import HoleSources
from inpaintrt.io.video.masks import MaskSequence
from inpaintrt.io.video.sources import ContainerSource
from inpaintrt.io.video.transcode import VideoJob, transcode_video
from tests.demo.helpers import wait_until
from tests.helpers import compute_psnr, make_cli_command
from tests.video import (
    decode_rgb,
    draw_logo,
    fill_with_mean,
    limit_file_size,
    make_logo_mask,
    read_audio,
    read_frames,
    render_sample_clip,
    transcode,
    write_images,
    write_video,
)

FRAMES, MASK = render_sample_clip([(7 * index, 0) for index in range(8)]), make_logo_mask()
# A process of its own, since PyAV 17 holds the GIL during a sender's handshake.
RECEIVER = """
import av, contextlib, json, sys, numpy
frames = []
with av.open(sys.argv[1], container_options=json.loads(sys.argv[2])) as container, contextlib.suppress(OSError):
    for frame in container.decode():
        frames.append(frame)
images = [x.to_ndarray(format="rgb24") for x in frames if isinstance(x, av.VideoFrame)]
numpy.savez("received.npz", frames=images, sample_count=sum(getattr(x, "samples", 0) for x in frames))
"""


@contextmanager
def serve_once(data, declared_size=None):
    """Yield the URL of a response with `data`. Without `declared_size` it has no length, as a live stream."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header(*("Content-Length", declared_size) if declared_size else ("Transfer-Encoding", "chunked"))
            self.end_headers()
            self.wfile.write(data if declared_size else b"%x\r\n%b\r\n0\r\n\r\n" % (len(data), data))

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/video"


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def send_video(source, url):
    """Return whether a receiver was listening. `source` lasts 0.6 s, which the transfer must take too."""
    start = time.monotonic()
    try:
        transcode(source, url)
    except InputError as error:
        assert "Connection refused" in str(error)
        return False
    assert time.monotonic() - start > 0.6
    return True


def test_the_command_reads_standard_input_and_writes_standard_output():
    data = write_video(Path("in.mkv"), [draw_logo(x, MASK) for x in FRAMES], audio="aac").read_bytes()
    command = make_cli_command("video", "-", "mask.png", "-o", "-")
    Path("out.ts").write_bytes(subprocess.run(command, input=data, stdout=subprocess.PIPE, check=True).stdout)
    results = read_frames(io.BytesIO(Path("out.ts").read_bytes()))
    assert (len(results), read_audio("out.ts").codec) == (8, "aac")
    assert compute_psnr(decode_rgb(results[-1])[MASK > 0], FRAMES[-1][MASK > 0]) > 25


def test_a_directory_receives_exact_frames(tmp_path):
    source = write_images(tmp_path / "frames", [draw_logo(x, MASK)[..., ::-1] for x in FRAMES[:3]])
    paths = sorted(Path(transcode(source, "new/")).iterdir())
    assert [path.name for path in paths] == ["000000.png", "000001.png", "000002.png"]
    for path, expected in zip(paths, fill_with_mean((x, MASK > 0) for x in FRAMES), strict=False):
        assert np.array_equal(read_rgb(path), expected)


def test_a_download_is_never_dropped_from_and_keeps_its_frames_if_it_fails():
    data = write_video(Path("in.mkv"), FRAMES * 4, "ffv1").read_bytes()
    with serve_once(data, len(data)) as url, closing(ContainerSource(url)) as source:
        assert not source.is_live
        job = VideoJob(source, HoleSources(MaskSequence(Path("mask.png"))), "out.mp4")
        assert transcode_video(job, fill_with_mean, lambda: False) == 32
    with serve_once(data[: len(data) // 2], len(data)) as url, pytest.raises(InputError, match="failed") as error:
        transcode(url, "out.mp4")
    assert len(read_frames("out.mp4")) == 32
    assert f" {len(read_frames('out.partial.mp4'))} frames were written" in str(error.value)


def test_a_live_recording_survives_a_timestamp_reset():
    with serve_once(
        write_video(Path("in.ts"), FRAMES, times=range(9000, 9320, 40), audio="aac").read_bytes() * 2
    ) as url:
        times = [frame.time for frame in read_frames(transcode(url, "out.mp4"))]
    assert np.diff(times) == pytest.approx([0.04] * 15, abs=0.001)


@pytest.mark.parametrize("output", ["out.mp4", "out.mkv"])
def test_a_live_recording_survives_a_full_disk(output):
    data = write_video(Path("in.ts"), FRAMES * 8, options={"preset": "ultrafast"}).read_bytes()
    with serve_once(data) as url, limit_file_size(150_000), pytest.raises(InputError, match="File too large"):
        transcode(url, output, lossless=True)
    with av.open(output) as container:
        assert compute_psnr(decode_rgb(next(container.decode(video=0)))[:48], FRAMES[0][:48]) > 28


def test_a_slow_consumer_of_a_live_source_drops_frames_and_says_so(log_messages, monkeypatch):
    monkeypatch.setattr("inpaintrt.io.video.dropping._MAX_DELAY_SECONDS", 0)
    data = write_video(Path("in.ts"), FRAMES * 8, audio="mp2", options={"preset": "ultrafast"}).read_bytes()
    is_exhausted = threading.Event()
    with serve_once(data) as url, closing(ContainerSource(url)) as source:
        items = source.read_items()

        def read_items():
            try:
                yield from items
            finally:
                is_exhausted.set()

        def stall_consumer():
            assert is_exhausted.wait(30), "the stalled consumer blocked the source"

        source.read_items = read_items
        job = VideoJob(source, HoleSources(MaskSequence(Path("mask.png"))), "out.mkv")
        frame_count = transcode_video(job, fill_with_mean, lambda: False, stall_consumer)
    assert len(read_frames("out.mkv")) == frame_count <= 16  # all that the queues hold
    assert "frames are being dropped" in log_messages[0]
    assert log_messages[1:] == [f"dropped {64 - frame_count} frames of the live source"]


@pytest.mark.parametrize(
    ("address", "options"),
    [
        ("rtsp://127.0.0.1:{}/video", {"rtsp_flags": "listen", "listen_timeout": "30"}),
        ("rtmp://127.0.0.1:{}/live/video", {"listen": "1"}),
        ("tcp://127.0.0.1:{}", {"listen": "1"}),
    ],
)
def test_a_network_address_receives_the_stream_in_real_time(address, options):
    source, url = write_video("in.mp4", FRAMES * 2, audio="aac"), address.format(find_free_port())

    with subprocess.Popen([sys.executable, "-c", RECEIVER, url, json.dumps(options)]) as receiver:
        try:
            wait_until(lambda: send_video(source, url))
            assert receiver.wait(30) == 0
        finally:
            receiver.kill()
    received = np.load("received.npz")
    assert len(received["frames"]) >= 14 and received["sample_count"]  # the last frames may end with the connection
    assert compute_psnr(received["frames"][0, :48], FRAMES[0][:48]) > 28


@pytest.mark.parametrize(
    ("address", "cause"),
    [
        ("rtmp://user:secret@127.0.0.1:{}/live/video", r"cannot write rtmp://127\.0\.0\.1:\d+/live/video: Connection"),
        ("srt://127.0.0.1:{}", r"lacks the protocol|cannot write"),  # PyAV's wheels have no libsrt
        ("ftp://127.0.0.1:{}/video.mp4", "cannot send a video over ftp"),
    ],
)
def test_an_unusable_address_is_an_error(address, cause):
    with socket.socket() as reserved, pytest.raises(InputError, match=cause):
        reserved.bind(("127.0.0.1", 0))
        transcode(write_video("in.mp4", FRAMES[:2]), address.format(reserved.getsockname()[1]))
