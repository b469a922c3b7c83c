"""Plays a pipeline to its end, then seeks to its start and plays it again. gst-launch-1.0 cannot seek.

Usage: pipeline_driver.py MASK DESCRIPTION...   The element `filter` is given MASK, unless empty, before the seek.
"""

import sys
from ctypes import CDLL, c_int64, c_void_p

STATE_NULL, STATE_PLAYING, MESSAGE_EOS, FORMAT_TIME, SEEK_FLUSH = 1, 4, 1, 3, 1
TIMEOUT_NANOSECONDS = c_int64(60 * 10**9)


def main(mask, *description):
    gst = CDLL("libgstreamer-1.0.so.0")
    for name in ("parse_launch", "element_get_bus", "bus_timed_pop_filtered", "bin_get_by_name"):
        getattr(gst, f"gst_{name}").restype = c_void_p
    gst.gst_init(None, None)
    pipeline = c_void_p(gst.gst_parse_launch(" ".join(description).encode(), None))
    bus = c_void_p(gst.gst_element_get_bus(pipeline))
    assert gst.gst_element_set_state(pipeline, STATE_PLAYING)
    assert gst.gst_bus_timed_pop_filtered(bus, TIMEOUT_NANOSECONDS, MESSAGE_EOS)
    if mask:
        gst.gst_util_set_object_arg(c_void_p(gst.gst_bin_get_by_name(pipeline, b"filter")), b"mask", mask.encode())
    assert gst.gst_element_seek_simple(pipeline, FORMAT_TIME, SEEK_FLUSH, c_int64(0))
    assert gst.gst_bus_timed_pop_filtered(bus, TIMEOUT_NANOSECONDS, MESSAGE_EOS)
    gst.gst_element_set_state(pipeline, STATE_NULL)


if __name__ == "__main__":
    main(*sys.argv[1:])
