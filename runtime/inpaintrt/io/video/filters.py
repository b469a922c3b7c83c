"""Running libavfilter on a single frame."""

from av import VideoFrame
from av.filter import Graph


def apply_filters(frame: VideoFrame, *filters: tuple[str, str | None]) -> VideoFrame | None:
    """Return `frame` after `filters`, each a name and its arguments, or None if one of them discards it."""
    graph = Graph()
    graph.threads = 1
    source = graph.add(
        "buffer",
        video_size=f"{frame.width}x{frame.height}",
        pix_fmt=frame.format.name,
        time_base=f"{frame.time_base.numerator}/{frame.time_base.denominator}",
        colorspace=str(frame.colorspace),
        range=str(frame.color_range),
    )
    graph.link_nodes(source, *(graph.add(*entry) for entry in filters), graph.add("buffersink")).configure()
    graph.vpush(frame)
    try:
        return graph.vpull()
    except BlockingIOError:
        return None


def convert_fields(frame: VideoFrame, pixel_format: str, scaler_options: str = "") -> VideoFrame:
    """Convert an interlaced frame one field at a time. `VideoFrame.reformat` would average the fields' chroma."""
    options = f"interl=1:flags=bicubic+accurate_rnd+full_chroma_int:{scaler_options}".rstrip(":")
    return apply_filters(frame, ("scale", options), ("format", pixel_format)) or frame


def is_top_field_first(frame: VideoFrame) -> bool:
    """PyAV does not expose this flag of an interlaced frame."""
    return apply_filters(frame, ("select", "eq(interlace_type,TOPFIRST)")) is not None
