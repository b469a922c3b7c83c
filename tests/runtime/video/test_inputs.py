"""Trimmed, captured, truncated and damaged files, and their timestamps and audio."""

from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest

from inpaintrt import InputError
from tests.video import read_audio, read_frames, render_sample_clip, transcode, write_video

FRAMES = render_sample_clip([(3 * index, 0) for index in range(24)])
OPEN_GOP_OPTIONS = {
    "libx264": {"x264-params": "open-gop=1:keyint=8:min-keyint=8:scenecut=0:b-adapt=0:bframes=2"},
    "libx265": {"x265-params": "log-level=error:keyint=8:scenecut=0:b-adapt=0:bframes=2", "preset": "ultrafast"},
    "mpeg2video": {"g": "8", "bf": "2"},
}


def read_times(path):
    return np.array([frame.time for frame in read_frames(path)])


def count_decodable_frames(path):
    """Skip the packets that fail, as the ffmpeg program does."""
    with av.open(path) as container:
        count = 0
        for packet in container.demux(video=0):
            try:
                count += len(packet.decode())
            except av.InvalidDataError:
                continue
        return count


def trim_video(source, output, start):
    """As `ffmpeg -ss start -i source -c copy output`, which copies from the keyframe before `start`."""
    with av.open(source) as original, av.open(output, "w") as trimmed:
        copies = [trimmed.add_stream_from_template(stream, opaque=True) for stream in original.streams]
        original.seek(round(start * av.time_base))
        for packet in original.demux():
            if packet.size:
                offset = round(start / float(packet.time_base))
                packet.pts, packet.dts, packet.stream = (
                    packet.pts - offset,
                    packet.dts - offset,
                    copies[packet.stream_index],
                )
                trimmed.mux(packet)
    return output


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
@pytest.mark.parametrize("codec", OPEN_GOP_OPTIONS)
def test_a_trim_in_an_open_gop_gives_every_frame_that_decodes(codec, suffix):
    whole = write_video("whole.mp4", FRAMES, codec, audio="aac", options=OPEN_GOP_OPTIONS[codec])
    source = trim_video(whole, f"in{suffix}", 0.45)
    times, audio = read_times(transcode(source, "out.mkv")), read_audio("out.mkv")
    assert 8 < len(times) == count_decodable_frames(source) < 24
    assert np.diff(times) == pytest.approx(0.04)
    assert audio.start + audio.duration == pytest.approx(times[-1] + 0.04, abs=0.13)  # one AAC frame


@pytest.mark.parametrize("codec", OPEN_GOP_OPTIONS)
def test_a_capture_that_starts_and_ends_in_mid_stream_gives_every_frame_that_decodes(codec):
    data = write_video(Path("whole.ts"), FRAMES * 2, codec, options=OPEN_GOP_OPTIONS[codec]).read_bytes()
    Path("in.ts").write_bytes(data[len(data) // 4 : -2 * 188])
    times = read_times(transcode("in.ts", "out.mp4"))
    assert 16 < len(times) == count_decodable_frames("in.ts") < 48
    assert times[0] == 0


@pytest.mark.parametrize(
    ("suffix", "codec"),
    [
        (".mp4", "libx264"),
        (".mkv", "libx264"),
        (".webm", "libvpx-vp9"),
        (".avi", "mjpeg"),
        (".ts", "libx264"),
        (".wmv", "wmv2"),
        (".flv", "libx264"),
    ],
)
@pytest.mark.parametrize("fraction", [0, 0.5, 0.9])
def test_a_truncated_file_is_an_error_that_keeps_the_earlier_output(suffix, codec, fraction):
    pix_fmt, options = (
        "yuvj420p" if codec == "mjpeg" else "yuv420p",
        {"movflags": "faststart"} if suffix == ".mp4" else {},
    )
    source = write_video(Path(f"in{suffix}"), FRAMES[:6], codec, pix_fmt, container_options=options, gop_size=1)
    earlier_output = transcode(source, Path("out.mp4")).read_bytes()
    source.write_bytes(source.read_bytes()[: int(fraction * (source.stat().st_size - 7))])
    with pytest.raises(InputError, match=r"cannot open|is damaged|is truncated"):
        transcode(source, "out.mp4")
    assert Path("out.mp4").read_bytes() == earlier_output


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_a_file_with_an_overwritten_part_is_an_error(suffix):
    data = write_video(Path(f"in{suffix}"), FRAMES * 2, gop_size=4).read_bytes()
    middle = len(data) // 2
    Path(f"in{suffix}").write_bytes(data[:middle] + b"\xfe" * 900 + data[middle + 900 :])
    with pytest.raises(InputError, match=r"is damaged|is truncated"):
        transcode(f"in{suffix}", "out.mp4")
    assert not Path("out.mp4").exists()


def test_chapters_move_with_a_start_time():
    chapter = {
        "id": 1,
        "start": 50_000_080,
        "end": 50_000_160,
        "time_base": Fraction(1, 1000),
        "metadata": {"title": "Two"},
    }
    times = range(50_000_000, 50_000_160, 40)
    source = write_video("in.mkv", FRAMES[:4], times=times, configure=lambda x: x.set_chapters([chapter]))
    with av.open(transcode(source, "out.mkv")) as container:
        assert container.duration == 160_000
        assert [(float(x["start"] * x["time_base"]), x["metadata"]) for x in container.chapters()] == [
            (0.08, {"title": "Two"})
        ]


@pytest.mark.parametrize("starts", [(2, 2, 2), (50_000, 2, 900), (2, 900, 2)])
@pytest.mark.parametrize("output", ["out.mp4", "out.webm"])  # the audio is copied, and encoded
def test_timestamp_discontinuities_leave_even_frames_and_the_audio_in_step(starts, output):
    segments = (
        write_video(
            Path("segment.ts"), [FRAMES[0]] * 12, times=range(1000 * start, 1000 * start + 480, 40), audio="mp2"
        ).read_bytes()
        for start in starts
    )
    Path("in.ts").write_bytes(b"".join(segments))
    times = read_times(transcode("in.ts", output))
    assert times - times[0] == pytest.approx(np.arange(36) * 0.04, abs=0.001)
    assert times[0] < 0.03
    with av.open(output) as container:
        audio_times = [float(x.pts * x.time_base) for x in container.demux(audio=0) if x.size]
    assert np.diff(audio_times).max() < 0.03
    assert (audio_times[0], audio_times[-1]) == pytest.approx((0, 1.44), abs=0.04)


def test_a_pause_in_a_file_is_kept():
    times = [0, 40, 60_000, 60_040]
    assert read_times(transcode(write_video("in.mkv", FRAMES[:4], times=times), "out.mp4")) * 1000 == pytest.approx(
        times
    )


@pytest.mark.parametrize(
    ("source", "codec", "output", "expected"),
    [
        ("in.wmv", "wmav2", "out.mkv", "aac"),
        ("in.wmv", "wmav2", "out.mp4", "aac"),
        ("in.avi", "pcm_u8", "out.mp4", "aac"),
        ("in.avi", "adpcm_ms", "out.mov", "aac"),
        ("in.mov", "pcm_mulaw", "out.ts", "aac"),
        ("in.mp4", "aac", "out.webm", "opus"),
    ],
)
def test_audio_that_the_container_cannot_hold_is_encoded(source, codec, output, expected, log_messages):
    write_video(source, FRAMES, "mpeg4", audio=codec)
    audio = read_audio(transcode(source, output))
    assert (audio.codec, audio.amplitude) == (expected, pytest.approx(0.35, abs=0.05))
    assert audio.start + audio.duration - read_times(output)[0] == pytest.approx(0.96, abs=0.15)
    assert f"{codec} audio, so it is encoded as {expected}" in log_messages[0]
