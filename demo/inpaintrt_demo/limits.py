"""The limits that a server puts on requests."""

from dataclasses import dataclass

from inpaintrt.io.decode import Photo, decode_photo


@dataclass(frozen=True)
class Limits:
    """`GET /health` reports these fields under their own names."""

    queue: int = 32  # requests being received, waiting or running
    body_megabytes: float = 64
    megapixels: float = 64
    body_seconds: float = 60

    def decode_upload(self, data: bytes, name: str) -> Photo:
        """Decode the image file `data`, which error messages call `name`.

        Raises:
            TooLargeError: Its header declares more than `megapixels`.
            InputError: It cannot be decoded.
        """
        return decode_photo(data, name, int(self.megapixels * 1e6))
