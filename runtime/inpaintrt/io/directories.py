"""Running fill jobs, with the decoding and encoding of several overlapped."""

import logging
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
from inpaintrt.io.masks import MOSTLY_HOLE_NOTE, HoleColor, combine_holes, find_hole, is_mostly_hole, write_mask
from inpaintrt.io.pairing import FillJob, get_single_match

log = logging.getLogger("inpaintrt")


class JobRunner:
    """Fills files.

    Args:
        fill: Returns the filled pixels for a photo, its hole and an encoded reference or None.
        encode_reference: Encodes a reference's pixels.
        finders: Each returns a mask for a photo's pixels, which adds to the job's mask file.
        hole: The colour that marks the hole in a mask file.
        grow: The radius in pixels by which to dilate the hole.
    """

    def __init__(
        self,
        fill: Callable[[Array, Any, Any], Array],
        encode_reference: Callable[[Array], Any],
        finders: Sequence[Callable[[Array], Array]] = (),
        hole: HoleColor | None = None,
        grow: int = 0,
    ) -> None:
        self._fill, self._encode_reference = fill, encode_reference
        self._finders, self._hole, self._grow = finders, hole, grow
        # One mask or reference may serve every job.
        self._read_mask = lru_cache(1)(read_photo)
        self.load_reference = lru_cache(1)(self._load_reference)

    def run_job(self, job: FillJob) -> None:
        """Fill one photo and write its output.

        Raises:
            InputError: An input is unusable, or the output cannot be written.
        """
        mask = self._read_mask(get_single_match(job.image, job.masks)).pixels if job.masks else None
        reference = job.references and self.load_reference(get_single_match(job.image, job.references))
        data = read_file(job.image)
        photo = decode_photo(data, str(job.image))
        output = job.output  # that is being written
        try:
            for path in filter(None, (job.output, job.mask_output)):
                check_writable(path)
            holes = [] if mask is None else [find_hole(mask, photo.pixels, self._hole)]
            hole_mask = combine_holes(holes + [find(photo.pixels) for find in self._finders], self._grow)
            if cv2.hasNonZero(hole_mask):
                pixels = self._fill(photo.pixels, hole_mask, reference)
            else:
                cause = "no text was found" if self._finders else "the mask marks no hole"
                log.warning("%s: %s, so the photo is unchanged", job.image, cause)
                pixels = photo.pixels
            file_format = get_output_format(job.output)
            # An unchanged photo is copied, since encoding it again may lose quality.
            if file_format != photo.format or cv2.norm(pixels, photo.pixels, cv2.NORM_INF):
                data = encode_photo(replace(photo, pixels=pixels), file_format)
            if job.mask_output:
                write_mask(hole_mask, output := job.mask_output)
                if is_mostly_hole(hole_mask):
                    log.warning(MOSTLY_HOLE_NOTE, job.mask_output)
            write_atomically(output := job.output, data)
        except InputError as error:
            raise InputError(f"{job.image}: {error}") from error
        except OSError as error:
            raise InputError(f"cannot write {output}: {error.strerror}") from error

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
