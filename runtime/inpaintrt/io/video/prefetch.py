"""Running an iterator on its own thread."""

import queue
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

T = TypeVar("T")
_QUEUE_SIZE, _POLL_SECONDS = 4, 0.1
_END = object()


@contextmanager
def prefetch_items(
    items: Iterator[T], should_stop: Callable[[], bool], should_drop: Callable[[T], bool] = lambda _: False
) -> Iterator[Iterator[T]]:
    """Yield an iterator over `items`, which a thread computes a few ahead.

    It raises what `items` raises, and ends early once `should_stop` is true. While the queue is full, an item is
    dropped once `should_drop` is true of it. Leaving the block joins the thread.
    """
    buffer: queue.Queue[tuple[Any, BaseException | None]] = queue.Queue(_QUEUE_SIZE)
    is_closed = threading.Event()

    def put_entry(item: Any, error: BaseException | None = None) -> bool:
        while not is_closed.is_set():
            if item is not _END and buffer.full() and should_drop(item):
                return True
            with suppress(queue.Full):
                buffer.put((item, error), timeout=_POLL_SECONDS)
                return True
        return False

    def produce_items() -> None:
        try:
            if all(map(put_entry, items)):
                put_entry(_END)
        except BaseException as error:
            put_entry(_END, error)

    def consume_items() -> Iterator[T]:
        while not (should_stop() or is_closed.is_set()):
            try:
                item, error = buffer.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                continue
            if error:
                raise error
            if item is _END:
                return
            yield item

    thread = threading.Thread(target=produce_items, daemon=True)
    thread.start()
    try:
        yield consume_items()
    finally:
        is_closed.set()
        thread.join()
