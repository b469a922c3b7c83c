"""`ContainerSource`'s `max_pixels`."""

from contextlib import closing
from unittest import mock

import av
import numpy as np
import pytest

from inpaintrt import InputError
from inpaintrt.io.video.sources import ContainerSource
from tests.video import write_video

MAX_PIXELS = 20_000


@pytest.mark.parametrize(("side", "expected"), [(64, "yuv420p"), (256, None)])
def test_opening_decodes_no_frame_over_the_limit(side, expected):
    path = write_video("in.mkv", [np.zeros((side, side, 3), np.uint8)], "libvpx-vp9")
    with closing(ContainerSource(str(path), max_pixels=MAX_PIXELS)) as source:
        assert source.stream.codec_context.pix_fmt == expected  # only decoding reveals a VP9 stream's pixel format


def write_alpha_video(codec, color_side, alpha_side):
    """Write a 64x64 frame, then one whose color and alpha have the given sides."""
    sides = 64, color_side, alpha_side
    options = {"auto-alt-ref": "0"}
    for index, side in enumerate(sides):
        write_video(f"{index}.webm", [np.full((side, side, 4), 100, np.uint8)], codec, "yuva420p", options=options)
    with av.open("0.webm") as a, av.open("1.webm") as b, av.open("2.webm") as c, av.open("in.webm", "w") as output:
        first, second, alpha = (next(container.demux()) for container in (a, b, c))
        second.set_sidedata(alpha.get_sidedata("matroska_block_additional"))
        first.stream = second.stream = output.add_stream_from_template(a.streams.video[0], opaque=True)
        first.stream.metadata["alpha_mode"], second.pts, second.dts = "1", 40, 40
        output.mux([first, second])
    return "in.webm"


@pytest.mark.parametrize("codec", ["libvpx", "libvpx-vp9"])
def test_alpha_within_the_limit_is_kept(codec):
    with closing(ContainerSource(write_alpha_video(codec, 64, 64), max_pixels=MAX_PIXELS)) as source:
        alphas = [frame.to_ndarray(format="rgba")[..., 3] for frame in source.read_items()]
    assert len(alphas) == 2 and np.allclose(alphas, 100, atol=2)


@pytest.mark.parametrize("codec", ["libvpx", "libvpx-vp9"])
@pytest.mark.parametrize("sides", [(256, 64), (64, 256)])
def test_libvpx_receives_no_color_or_alpha_over_the_limit(codec, sides):
    path, create_context = write_alpha_video(codec, *sides), av.CodecContext.create
    libvpx = mock.Mock(**{"decode.return_value": []})
    context_type = mock.Mock(create=lambda name, mode: libvpx if name == codec else create_context(name, mode))
    with (
        closing(ContainerSource(path, max_pixels=MAX_PIXELS)) as source,
        mock.patch.object(av, "CodecContext", context_type),
        pytest.raises(InputError),
    ):
        list(source.read_items())
    assert libvpx.decode.call_count == 1
