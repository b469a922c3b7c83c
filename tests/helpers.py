import contextlib
import io
import logging
import re
import resource
import subprocess
import sys
from typing import NamedTuple
from unittest import mock

import numpy as np

from inpaintrt.arrays import get_color_planes, to_8bit
from inpaintrt.artifacts.bundles import list_graphs
from inpaintrt.cli import main


class CliResult(NamedTuple):
    code: int
    out: str
    err: str


def run_cli(*arguments):
    """Run the command line in this process."""
    out, err, log, code = io.StringIO(), io.StringIO(), logging.getLogger("inpaintrt"), 0
    with (
        mock.patch.object(sys, "argv", ["inpaintrt", *map(str, arguments)]),
        mock.patch.multiple(log, handlers=[], propagate=True),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        try:
            main()
        except SystemExit as exit_request:
            code = exit_request.code
    return CliResult(code, out.getvalue(), err.getvalue())


def assert_cli_success(*arguments):
    result = run_cli(*arguments)
    assert result.code == 0, result.out + result.err
    return result


def assert_cli_error(cause, *arguments):
    result = run_cli(*arguments)
    assert result.code == 2
    assert re.fullmatch(f"error: .*{cause}.*\n", result.err), result.err


def make_cli_command(*arguments):
    return [sys.executable, "-m", "inpaintrt", *map(str, arguments)]


@contextlib.contextmanager
def start_server(*arguments):
    """Start `demo` or `serve` on a free port, and yield its address."""
    with subprocess.Popen(make_cli_command(*arguments, "--port", 0), stderr=subprocess.PIPE, text=True) as process:
        try:
            lines = (re.match(r"open (http://[^/]+)", line) for line in process.stderr)
            yield next(match[1] for match in lines if match)
        finally:
            process.terminate()
            error_output = process.stderr.read()
    assert "Traceback" not in error_output, error_output


@contextlib.contextmanager
def limit_file_size(byte_count):
    """Make writes past `byte_count` fail, as on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (byte_count, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def make_box_mask(image, top=0.3, left=0.35, bottom=0.6, right=0.65):
    height, width = image.shape[:2]
    mask = np.zeros((height, width), np.uint8)
    mask[int(top * height) : int(bottom * height), int(left * width) : int(right * width)] = 255
    return mask


def compute_psnr(prediction, target):
    return 10 * np.log10(255**2 / max(np.square(prediction.astype(float) - target).mean(), 1e-9))


def compute_mean_gradient(pixels, region):
    """The mean absolute difference of adjacent pixels that are both in `region`, in 8-bit levels."""
    levels = to_8bit(get_color_planes(pixels)).astype(np.int16)
    vertical = np.diff(levels, axis=0)[region[1:] & region[:-1]]
    horizontal = np.diff(levels, axis=1)[region[:, 1:] & region[:, :-1]]
    return np.abs(np.concatenate([vertical, horizontal])).mean()


def assert_filled(result, original, mask):
    """Only the hole has changed, and it is not a copy of `original`, noise, or the black of a blanked hole."""
    hole = mask != 0
    assert (result.shape, result.dtype) == (original.shape, original.dtype)
    assert np.array_equal(result[~hole], original[~hole]), "pixels outside the hole changed"
    changed_bits = (result[hole] ^ original[hole]).reshape(hole.sum(), -1)
    changed_bit_count = int(np.bitwise_or.reduce(changed_bits, None)).bit_count()
    assert changed_bit_count > 1 and changed_bits.any(1).mean() > 0.05, "the hole is a copy of the original"
    is_black = ~get_color_planes(result).any(2)
    assert is_black[hole].mean() < is_black[~hole].mean() + 0.2, "the hole was blanked but not filled"
    gradient = compute_mean_gradient(result, hole)  # uniform noise has 85
    assert gradient < 20 or gradient < 2 * compute_mean_gradient(original, hole), "the hole is noise"


def read_shipped_graph(name, precision="fp32"):
    return list_graphs(name, precision)[0]


def write_shipped_graph(path, name="scene-edge", precision="fp32"):
    path.write_bytes(read_shipped_graph(name, precision))
    return path
