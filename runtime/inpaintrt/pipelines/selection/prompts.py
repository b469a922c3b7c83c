"""The points and boxes that select objects: parsing and validation."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from inpaintrt.errors import InputError

Coordinates = tuple[float, ...]
CoordinateList = Iterable[Sequence[float] | str]
MAX_PROMPT_COUNT = 64


@dataclass(frozen=True)
class Prompts:
    """Coordinates in the photo's pixels, from its top left corner."""

    points: tuple[Coordinates, ...]
    boxes: tuple[Coordinates, ...]
    exclude: tuple[Coordinates, ...]

    def check_bounds(self, shape: tuple[int, ...]) -> None:
        """Raise `InputError` if a coordinate is outside a photo of `shape`. A box may end on its edge."""
        height, width = shape[:2]
        for name, items in vars(self).items():
            for item in items:
                if min(item) < 0 or item[0] >= width or item[1] >= height or item[-2] > width or item[-1] > height:
                    raise InputError(
                        f"{_format_prompt(name, item)} is outside the {width}x{height} image: "
                        "give pixels from its top left corner, x first"
                    )


def parse_prompts(points: CoordinateList = (), boxes: CoordinateList = (), exclude: CoordinateList = ()) -> Prompts:
    """Validate the arguments of `Selector.__call__`. An item is a sequence of numbers, or text such as "40,25".

    Raises:
        InputError: An item is malformed, nothing is selected, or there are over `MAX_PROMPT_COUNT` items.
    """
    prompts = Prompts(
        _parse_items("points", points, "X,Y"),
        _parse_items("boxes", boxes, "X0,Y0,X1,Y1"),
        _parse_items("exclude", exclude, "X,Y"),
    )
    if not prompts.points and not prompts.boxes:
        raise InputError("nothing is selected: use `points` or `boxes`")
    if (count := sum(map(len, vars(prompts).values()))) > MAX_PROMPT_COUNT:
        raise InputError(f"{count} points and boxes are over the limit of {MAX_PROMPT_COUNT}: fill in several steps")
    for box in prompts.boxes:
        if box[0] >= box[2] or box[1] >= box[3]:
            raise InputError(f"{_format_prompt('boxes', box)} must have X0 < X1 and Y0 < Y1: give two corners")
    return prompts


def _parse_items(name: str, items: CoordinateList, layout: str) -> tuple[Coordinates, ...]:
    def parse_item(item: Sequence[float] | str) -> Coordinates:
        try:
            values = tuple(map(float, item.split(",") if isinstance(item, str) else item))
        except (TypeError, ValueError):
            values = ()
        if len(values) != len(layout.split(",")) or not np.isfinite(values).all():
            raise InputError(f"each item of `{name}` must be the numbers {layout}, not {item!r:.60}")
        return values

    return tuple(map(parse_item, items))


def _format_prompt(name: str, item: Coordinates) -> str:
    return f"`{name}={','.join(f'{value:g}' for value in item)}`"
