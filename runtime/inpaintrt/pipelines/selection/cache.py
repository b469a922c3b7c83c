"""The embeddings of the latest photos, by a digest of their content."""

import threading
from collections.abc import Callable

from inpaintrt.pipelines.selection.objects import EncodedImage

MAX_ENTRY_COUNT, LIFETIME_SECONDS = 4, 600


class EmbeddingCache:
    """Holds up to `MAX_ENTRY_COUNT` embeddings, each until `LIFETIME_SECONDS` after its last use. It is thread-safe."""

    def __init__(self) -> None:
        self._entries: dict[bytes, tuple[EncodedImage, threading.Timer]] = {}  # the least recently used is first
        self._lock, self._encoder_lock = threading.RLock(), threading.Lock()

    def __len__(self) -> int:
        return len(self._entries)

    def get_or_encode(self, digest: bytes, encode: Callable[[], EncodedImage]) -> EncodedImage:
        """Return the entry for `digest`. One `encode` runs at a time, and a cache hit does not wait for it."""
        if entry := self._entries.get(digest):
            return self._store_entry(digest, entry[0])
        with self._encoder_lock:
            entry = self._entries.get(digest)
            return self._store_entry(digest, entry[0] if entry else encode())

    def clear(self) -> None:
        for digest in list(self._entries):
            self._remove_entry(digest)

    def _store_entry(self, digest: bytes, image: EncodedImage) -> EncodedImage:
        timer = threading.Timer(LIFETIME_SECONDS, self._remove_entry, [digest])
        timer.daemon = True
        with self._lock:
            self._remove_entry(digest)
            self._entries[digest] = image, timer
            if len(self._entries) > MAX_ENTRY_COUNT:
                self._remove_entry(next(iter(self._entries)))
        timer.start()
        return image

    def _remove_entry(self, digest: bytes) -> None:
        with self._lock:
            if entry := self._entries.pop(digest, None):
                entry[1].cancel()
