"""python -m benchmarks [NAME...] [--data DIR]"""

import json
from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer

from inpaintrt.bench.machine import describe_machine

WITH_DATA = ("quality", "finder", "faces", "fills", "frames", "int8", "text", "video", "video_speed", "video_stream")
WITHOUT_DATA = (
    "lines",
    "large",
    "files",
    "server",
    "selection",
    "export",
    "optimize",
    "precision",
    "images",
    "video_preview",
    "logo",
)
ON_REQUEST = ("gpu",)


def main(
    names: Annotated[
        list[str] | None, typer.Argument(help=f"Any of {', '.join(WITH_DATA + WITHOUT_DATA + ON_REQUEST)}.")
    ] = None,
    data: Annotated[Path | None, typer.Option(help="The data directory that docs/training.md describes.")] = None,
    out: Annotated[Path, typer.Option(help="For JSON results and contact sheets.")] = Path("runs/benchmarks"),
) -> None:
    """Measure the figures of docs/benchmarks.md and draw the docs' images. Run it on an idle machine."""
    names = names or [*(WITH_DATA if data else ()), *WITHOUT_DATA]
    for name in names:
        if name not in WITHOUT_DATA + ON_REQUEST and not (data and name in WITH_DATA):
            raise typer.BadParameter(f"{name} needs --data" if name in WITH_DATA else f"there is no benchmark {name}")
    out.mkdir(parents=True, exist_ok=True)
    for name in names:
        results = import_module(f"benchmarks.{name}").run_benchmark(data, out)
        (out / f"{name}.json").write_text(json.dumps({"machine": describe_machine(), "results": results}, indent=2))
        print(name, json.dumps(json.loads(json.dumps(results), parse_float=lambda x: round(float(x), 4)), indent=1))


if __name__ == "__main__":
    typer.run(main)
