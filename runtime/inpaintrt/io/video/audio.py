"""Encoding audio that the output's container cannot hold."""

from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import av
from av.container import OutputContainer

from inpaintrt.io.video.timestamps import to_fraction

_BITS_PER_CHANNEL, _MAX_BITS_PER_SAMPLE, _DEFAULT_SAMPLE_RATE = 96000, 4, 48000
_MAX_JITTER_SECONDS = 0.05  # within which a frame follows the previous one without a gap


class AudioTranscoder:
    """Adds a stream to `container` that `encoder_name` encodes from the audio stream `source`."""

    def __init__(self, container: OutputContainer, source: Any, encoder_name: str) -> None:
        self._decoder, self._time_base = source.codec_context, to_fraction(source.time_base)
        rate, channel_count = self._decoder.sample_rate, self._decoder.layout.nb_channels
        rate = rate if rate in (av.Codec(encoder_name, "w").audio_rates or ()) else _DEFAULT_SAMPLE_RATE
        self.stream: Any = container.add_stream(encoder_name, rate, layout=f"{channel_count}c")
        self.stream.codec_context.bit_rate = channel_count * min(_BITS_PER_CHANNEL, _MAX_BITS_PER_SAMPLE * rate)
        self._resamplers: dict[tuple[str, str, int], av.AudioResampler] = {}  # a broadcast changes its layout
        self._next_time = Fraction(0)

    def transcode_packet(self, packet: av.Packet | None) -> Iterator[av.Packet]:
        """Yield the packets that `packet` completes. None flushes the codecs."""
        try:
            frames = self._decoder.decode(packet)
        except av.InvalidDataError:  # as for the partial packet at the start of a capture
            frames = []
        context = self.stream.codec_context
        for frame in frames:
            time = self._next_time
            if frame.pts is not None and abs(frame.pts * self._time_base - time) > _MAX_JITTER_SECONDS * bool(time):
                time = frame.pts * self._time_base
            self._next_time = time + Fraction(frame.samples, frame.sample_rate)
            frame.pts, frame.time_base = round(time * frame.sample_rate), Fraction(1, frame.sample_rate)
            if (key := (frame.format.name, frame.layout.name, frame.sample_rate)) not in self._resamplers:
                self._resamplers = {key: av.AudioResampler(context.format, context.layout, context.sample_rate)}
            for resampled in self._resamplers[key].resample(frame):
                yield from self.stream.encode(resampled)
        if packet is None:
            yield from self.stream.encode(None)
