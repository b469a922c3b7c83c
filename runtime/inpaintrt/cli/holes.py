"""The options with which `fill` and `video` say what to remove."""

from pathlib import Path
from typing import Annotated

from typer import Option

from inpaintrt.errors import InputError
from inpaintrt.io.regions import Region, parse_region
from inpaintrt.pipelines.selection.prompts import parse_prompts

PointsOption = Annotated[
    list[str] | None,
    Option("--point", metavar="X,Y", help="Select the object at this pixel. May be repeated."),
]
BoxesOption = Annotated[
    list[str] | None,
    Option("--box", metavar="X0,Y0,X1,Y1", help="Select the object in this box. May be repeated."),
]
ExcludeOption = Annotated[
    list[str] | None,
    Option("--exclude", metavar="X,Y", help="Subtract the part at this pixel from the selection. May be repeated."),
]
TextOption = Annotated[bool, Option("--text", help="Find overlaid text, such as subtitles and date stamps.")]
RegionOption = Annotated[str | None, Option(metavar="X0,Y0,X1,Y1", help="Search for overlays only in this rectangle.")]


def parse_hole_options(
    mask: Path | None, hole: str | None, searches: dict[str, bool], region: str | None, **options: list[str] | None
) -> tuple[dict[str, list[str]], Region | None]:
    """Return the `options` that were given, as keyword arguments for a `Selector`, and the parsed `region`.

    `searches` tells for each flag that searches for overlays whether it was given.

    Raises:
        InputError: An option is malformed or would have no effect, or none says what to remove.
    """
    prompts, has_search = {name: items for name, items in options.items() if items}, any(searches.values())
    if not (mask or prompts or has_search):
        raise InputError(f"nothing is marked: give a MASK, --point X,Y, --box X0,Y0,X1,Y1 or {' or '.join(searches)}")
    if prompts:
        parse_prompts(**prompts)
    if hole and not mask:
        raise InputError("--hole applies to a MASK" + ": to subtract from a selection, use --exclude" * bool(prompts))
    if region is not None and not has_search:
        raise InputError(f"--region limits {' or '.join(searches)}: to remove the object in a rectangle, use --box")
    return prompts, None if region is None else parse_region(region)
