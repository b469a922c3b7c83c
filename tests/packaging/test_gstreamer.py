"""The GStreamer element, compiled against the system's GStreamer."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import psutil
import pytest
from PIL import Image

from inpaintrt import samples
from inpaintrt.arrays import resize
from inpaintrt.io.decode import read_rgb
from inpaintrt.packaging.models import resolve_model
from tests.helpers import assert_cli_success, assert_filled, make_box_mask
from tests.packaging.graphs import HEIGHT, KINDS, MASK, WIDTH, fill_in_python, write_toy_files
from tests.packaging.programs import build_as_readme_says

LAUNCH = ("gst-launch-1.0", "-q")
SIZE = f"width={WIDTH},height={HEIGHT}"


@pytest.fixture(scope="module")
def package(native_prefix, tmp_path_factory):
    directory = tmp_path_factory.mktemp("gstreamer") / "José's package"
    model = write_toy_files(directory.parent, "stream", "nv12")[0]
    assert_cli_success("package", model, "-o", directory, "--format", "gstreamer")
    build_as_readme_says(directory, native_prefix)
    return directory


@pytest.fixture(autouse=True)
def load_element(package, tmp_path, monkeypatch):
    monkeypatch.setenv("GST_PLUGIN_PATH", str(package / "build"))
    monkeypatch.setenv("GST_REGISTRY", str(package / "registry.bin"))
    monkeypatch.setenv("G_DEBUG", "fatal-warnings")
    monkeypatch.chdir(tmp_path)


def format_element(model, mask):
    return f"inpaint name=filter model={model.name}" + (f" mask={mask.name}" if mask else "")


def format_source(video, width=WIDTH, height=HEIGHT, stride=None, gap=0):
    """Rows are `stride` bytes apart, and NV12's planes have `gap` rows between them."""
    pixel_format = video.suffix[1:]
    stride = stride or width * (3 if pixel_format == "rgb" else 1)
    layout = f"plane-strides=<{stride}> plane-offsets=<0> frame-size={stride * height}"
    if pixel_format == "nv12":
        offset = stride * (height + gap)
        layout = (
            f"plane-strides=<{stride},{stride}> plane-offsets=<0,{offset}> frame-size={offset + stride * height // 2}"
        )
    return f"filesrc location={video.name} ! rawvideoparse format={pixel_format} width={width} height={height} {layout}"


def run_pipeline(description, frames, command=LAUNCH):
    """Return the frames that `description` puts out, which are shaped like `frames`."""
    arguments = f"{description} ! filesink location=/dev/stdout buffer-mode=unbuffered".split()
    output, row_size = subprocess.check_output([*command, *arguments], timeout=120), frames[0, 0].size
    rows = np.frombuffer(output, np.uint8).reshape(-1, -(-row_size // 4) * 4)  # GStreamer aligns rows to 4 bytes
    return rows[:, :row_size].reshape(-1, *frames.shape[1:])


def test_100_frames_of_a_real_graph_are_within_one_level_of_python(tmp_path):
    """The crop graph at a fixed size has a frame graph's interface, and is far quicker than a whole tile."""
    graph = onnx.load_from_string(resolve_model("scene-edge", None, None, None, needs_frame=False).graph)
    for tensor in graph.graph.input:
        for axis, size in zip(tensor.type.tensor_type.shape.dim, (1, 48, 64), strict=False):
            axis.dim_value = size
    onnx.save(graph, model := tmp_path / "model.onnx")
    photo = resize(read_rgb(samples.SCENES["coffee"][0]), 200, 128)
    frames = np.stack([photo[index // 2 : index // 2 + 48, index : index + 64] for index in range(100)])
    frames.tofile(video := tmp_path / "video.rgb")
    Image.fromarray(mask := make_box_mask(frames[0])).save(mask_path := tmp_path / "mask.png")
    output = run_pipeline(f"{format_source(video, 64, 48)} ! {format_element(model, mask_path)}", frames)
    assert np.abs(output.astype(int) - fill_in_python(model, frames, mask)).max() <= 1
    assert_filled(output[-1], frames[-1], mask)


@pytest.mark.parametrize(("kind", "pixel_format"), KINDS)
def test_each_kind_of_graph_matches_python_at_any_stride(tmp_path, kind, pixel_format):
    model, mask, video, frames = write_toy_files(tmp_path, kind, pixel_format, frame_count=100)
    expected, element = fill_in_python(model, frames), format_element(model, mask)
    assert np.array_equal(run_pipeline(f"{format_source(video)} ! {element}", frames), expected)

    rows = frames.reshape(*frames.shape[:2], -1)
    rows = np.pad(rows, ((0, 0), (0, 0), (0, 256 - rows.shape[2])), constant_values=77)
    np.insert(rows, [HEIGHT] * 3 * (pixel_format == "nv12"), 77, axis=1).tofile(video)
    assert np.array_equal(run_pipeline(f"{format_source(video, stride=256, gap=3)} ! {element}", frames), expected)


@pytest.mark.parametrize("changes_mask", [False, True])
def test_a_seek_resets_the_state_and_the_mask_may_change(tmp_path, changes_mask):
    model, mask, video, frames = write_toy_files(tmp_path, "stream", "nv12")
    Image.fromarray(second_mask := np.roll(MASK, 8 * changes_mask, 1)).save("second.png")
    command = sys.executable, Path(__file__).with_name("pipeline_driver.py"), "second.png" * changes_mask
    output = run_pipeline(f"{format_source(video)} ! {format_element(model, mask)}", frames, command)
    assert np.array_equal(output, [*fill_in_python(model, frames), *fill_in_python(model, frames, second_mask)])


def test_converters_negotiate_the_graphs_caps(tmp_path):
    model, mask, _, frames = write_toy_files(tmp_path, "frame", "rgb")
    source = "videotestsrc num-buffers=1 pattern=black ! video/x-raw,format=I420,width=84,height=48"
    description = f"{source} ! videoconvert ! videoscale ! {format_element(model, mask)} ! videoconvert"
    assert np.array_equal(run_pipeline(description, frames)[0], np.dstack([MASK] * 3))


def test_memory_is_flat_over_10000_frames(tmp_path):
    """The pipe holds a few dozen frames, so the pipeline is still running at both measurements."""
    model, mask, _, _ = write_toy_files(tmp_path, "stream", "nv12")
    description = f"videotestsrc ! {format_element(model, mask)} ! fdsink sync=false"
    frame_size, sizes = 44 * HEIGHT * 3 // 2, []
    with subprocess.Popen([*LAUNCH, *description.split()], stdout=subprocess.PIPE) as process:
        try:
            for frame_count in (500, 10_000):
                assert len(process.stdout.read(frame_count * frame_size)) == frame_count * frame_size
                sizes.append(psutil.Process(process.pid).memory_info().rss)
        finally:
            process.kill()
    assert sizes[1] - sizes[0] < 10_000 * 16, sizes  # half of glibc's smallest allocation for each frame


@pytest.mark.parametrize(
    ("upstream", "properties", "cause"),
    [
        ("format=NV12,width=64,height=48", "", "are 64x48 NV12, but the model takes progressive 42x24 NV12: package"),
        ("format=I420,width=64,height=48 ! videoconvert", "", "are 64x48 .*videoscale"),
        (f"format=I420,{SIZE}", "", "are 42x24 I420, but .* NV12: add videoconvert"),
        (f"format=I420,{SIZE} ! jpegenc ! jpegdec", "", "are 42x24 I420, but .* NV12: add videoconvert"),
        ("width=64,height=48 ! vp8enc ! webmmux ! decodebin ! videoconvert", "", "are 64x48 .*videoscale"),
        (f"format=NV12,{SIZE},interlace-mode=interleaved", "", "are interlaced .*add deinterlace"),
        (SIZE, "model=missing.onnx", "cannot read missing.onnx"),
        (SIZE, "model=mask.png", "cannot load mask.png"),
        (SIZE, 'model=""', "the model property must name"),
        (SIZE, 'mask=""', "toy.onnx needs a mask"),
        (SIZE, "mask=small.png", "small.png is 20x10, but toy.onnx takes 42x24"),
        (SIZE, "provider=cuda", "the cuda provider needs a GPU build"),
        (SIZE, "provider=tensorrt", "the tensorrt provider needs a GPU build"),
    ],
)
def test_unsuitable_caps_and_properties_post_an_error(tmp_path, upstream, properties, cause):
    model, mask, _, _ = write_toy_files(tmp_path, "stream", "nv12")
    Image.fromarray(MASK[:10, :20]).save("small.png")
    element = f"{format_element(model, mask)} {properties}"
    description = f"videotestsrc num-buffers=2 ! video/x-raw,{upstream} ! {element} ! fakesink"
    result = subprocess.run([*LAUNCH, *description.split()], text=True, capture_output=True, timeout=60)
    assert result.returncode > 0 and re.search(f"ERROR: from element .*filter: .*{cause}", result.stderr), result.stderr
