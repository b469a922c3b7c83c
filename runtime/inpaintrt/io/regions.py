"""The rectangle that limits a search for text or logos."""

from collections.abc import Sequence

from inpaintrt.arrays import Window
from inpaintrt.errors import InputError

Region = tuple[int, int, int, int]  # x0, y0, x1, y1 in displayed pixels


def parse_region(region: Sequence[float] | str) -> Region:
    """Validate four numbers, or text such as "0,720,1920,1080". Raises InputError unless they span a rectangle."""
    try:
        left, top, right, bottom = (round(float(x)) for x in (region.split(",") if isinstance(region, str) else region))
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"`region` must be the numbers X0,Y0,X1,Y1, not {region!r:.60}") from None
    if not (0 <= left < right and 0 <= top < bottom):
        raise InputError(f"`region={left},{top},{right},{bottom}` must have 0 <= X0 < X1 and 0 <= Y0 < Y1")
    return left, top, right, bottom


def get_region_window(region: Sequence[float] | None, shape: tuple[int, ...]) -> Window:
    """Return the part of an image of `shape` that is in `region`, or all for None. Raises InputError if none is."""
    height, width = shape[:2]
    left, top, right, bottom = (0, 0, width, height) if region is None else parse_region(region)
    if left >= width or top >= height:
        raise InputError(f"`region={left},{top},{right},{bottom}` has no pixel in the {width}x{height} image")
    return slice(top, min(bottom, height)), slice(left, min(right, width))
