"""The `package` command."""

import shlex
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from inpaintrt.cli.options import parse_frame_shape


def package(
    model: Annotated[str, Argument(help="scene, an ONNX file or, for triton, a TensorRT engine.")],
    out: Annotated[Path, Option("--out", "-o", help="A new directory, or an unedited package to replace.")],
    package_format: Annotated[
        Literal["triton", "cpp", "gstreamer"],
        Option("--format", help="A Triton model repository, a C++ sample, or a GStreamer element."),
    ],
    frame: Annotated[
        str | None,
        Option(metavar="WxH", help="Package a frame graph of this size. Except for triton, 1920x1080 by default."),
    ] = None,
    precision: Annotated[
        Literal["fp32", "fp16"] | None, Option(help="Of a shipped model: fp32 (the default) for CPUs, fp16 for GPUs.")
    ] = None,
    source: Annotated[
        Path | None, Option(help="The ONNX file that an engine was built from, unless that is a shipped model.")
    ] = None,
) -> None:
    """Write a directory that deploys a scene model on Triton, in C++ or in GStreamer, with reference outputs."""
    from inpaintrt.packaging.writer import write_package

    packaged = write_package(model, out, package_format, parse_frame_shape(frame) if frame else None, precision, source)
    print(f"wrote {out}: {packaged.describe()}")
    print(f"follow its README.md, and check it on the device with: inpaintrt verify {shlex.quote(str(out))}")
