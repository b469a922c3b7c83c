"""The thread pool that runs requests, and cancels those whose client has disconnected."""

import asyncio
import os
from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import Any, TypeVar, cast

from fastapi import HTTPException, Request

from inpaintrt import InputError, SelectionUnavailableError
from inpaintrt.io.decode import TooLargeError
from inpaintrt_demo.api.responses import CLIENT_CLOSED_REQUEST

T = TypeVar("T")
WORKER_COUNT = min(os.cpu_count() or 1, 4)  # each worker holds one decoded photo
_STATUS_BY_ERROR = {TooLargeError: 413, SelectionUnavailableError: 501}


class Job:
    """One request's work. `function` is given the job, and calls `raise_if_cancelled` between its stages."""

    def __init__(self, function: Callable[["Job"], Any]) -> None:
        self._function: Callable[[Job], Any] | None = function

    def run(self) -> Any:
        """Call the function.

        Raises:
            CancelledError: The job was cancelled.
        """
        if (function := self._function) is None:
            raise CancelledError
        return function(self)

    def cancel(self) -> None:
        """Drop the function, and with it the request body, which the executor's queue would otherwise keep alive."""
        self._function = None

    def raise_if_cancelled(self) -> None:
        """Raise `CancelledError` if the job was cancelled."""
        if self._function is None:
            raise CancelledError


class WorkerPool:
    """Runs jobs in order of arrival. `format_error` turns a library error message into the response's.

    `worker_count` defaults to `WORKER_COUNT`. Selection needs a pool of its own: loading and running its encoder
    cannot be interrupted, so cancelled selections would occupy the workers that fills need.
    """

    def __init__(self, format_error: Callable[[str], str], worker_count: int | None = None) -> None:
        self._executor = ThreadPoolExecutor(worker_count or WORKER_COUNT)
        self._format_error = format_error

    async def run_job(self, request: Request, function: Callable[[Job], T]) -> T:
        """Return the result of `function`.

        Raises:
            HTTPException: 400, 413 or 501 for an `InputError` of `function`. 499 as soon as the client of `request`
                disconnects: a queued job then never starts, and a running one stops after its current stage.
        """
        job = Job(function)
        result = asyncio.wrap_future(self._executor.submit(self._execute_job, job))
        disconnect = asyncio.ensure_future(_wait_for_disconnect(request))
        try:
            await asyncio.wait((result, disconnect), return_when=asyncio.FIRST_COMPLETED)
            if not result.done():
                raise HTTPException(CLIENT_CLOSED_REQUEST, "the client disconnected")
            if isinstance(value := result.result(), HTTPException):
                raise value
            return cast(T, value)
        finally:
            job.cancel()
            result.cancel()
            disconnect.cancel()

    def _execute_job(self, job: Job) -> Any:
        # Handled in the worker: a traceback stored in the future would keep the decoded photo alive.
        try:
            return job.run()
        except InputError as error:
            return HTTPException(_STATUS_BY_ERROR.get(type(error), 400), self._format_error(str(error)))


async def _wait_for_disconnect(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass
