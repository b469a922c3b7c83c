"""Running fill jobs, with the decoding and encoding of several overlapped."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import cv2

from inpaintrt.arrays import Array
from inpaintrt.errors import InputError
from inpaintrt.io.decode import decode_photo, read_file, read_photo
from inpaintrt.io.encode import encode_photo, get_output_format
from inpaintrt.io.files import check_writable, write_atomically
from inpaintrt.io.pairing import FillJob, get_single_match


class JobRunner:
    """Fills files.

    Args:
        fill: Returns the filled pixels for a photo, a mask and an encoded reference or None.
        encode_reference: Encodes a reference's pixels.
        select: Returns the mask for a photo's pixels, instead of the job's mask file.
    """

    def __init__(
        self,
        fill: Callable[[Array, Any, Any], Array],
        encode_reference: Callable[[Array], Any],
        select: Callable[[Array], Array] | None = None,
    ) -> None:
        self._fill, self._encode_reference, self._select = fill, encode_reference, select
        # One mask or reference may serve every job.
        self._read_mask = lru_cache(1)(read_photo)
        self.load_reference = lru_cache(1)(self._load_reference)

    def run_job(self, job: FillJob) -> None:
        """Fill one photo and write its output.

        Raises:
            InputError: An input is unusable, or the output cannot be written.
        """
        mask = self._read_mask(get_single_match(job.image, job.masks)).pixels if job.masks else self._select
        reference = job.references and self.load_reference(get_single_match(job.image, job.references))
        data = read_file(job.image)
        photo = decode_photo(data, str(job.image))
        try:
            check_writable(job.output)
            pixels = self._fill(photo.pixels, mask(photo.pixels) if callable(mask) else mask, reference)
            file_format = get_output_format(job.output)
            # An unchanged photo is copied, since encoding it again may lose quality.
            if file_format != photo.format or cv2.norm(pixels, photo.pixels, cv2.NORM_INF):
                data = encode_photo(replace(photo, pixels=pixels), file_format)
            write_atomically(job.output, data)
        except InputError as error:
            raise InputError(f"{job.image}: {error}") from error
        except OSError as error:
            raise InputError(f"cannot write {job.output}: {error.strerror}") from error

    def run_jobs(self, jobs: Sequence[FillJob]) -> Iterator[InputError | None]:
        """Yield each job's error or None, in order. While one photo is in the network, others decode and encode."""
        worker_count = min((os.cpu_count() or 1) + 1, 4)
        futures: deque[Future[None]] = deque()

        def wait_for_oldest() -> InputError | None:
            try:
                return futures.popleft().result()
            except InputError as error:
                return InputError(str(error))  # without the traceback, whose frames hold the photo

        with ThreadPoolExecutor(worker_count) as pool:
            for job in jobs:
                futures.append(pool.submit(self.run_job, job))
                if len(futures) > worker_count:
                    yield wait_for_oldest()
            while futures:
                yield wait_for_oldest()

    def _load_reference(self, path: Path) -> Any:
        pixels = read_photo(path).pixels
        try:
            return self._encode_reference(pixels)
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
