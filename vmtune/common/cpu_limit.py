"""A limit on the CPU time of work that nothing else bounds, such as a user's regular expression."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn


@contextmanager
def cpu_limit(seconds: float, error: BaseException) -> Iterator[None]:
    """Raises `error` inside the block when the time is up. Only the main thread can be interrupted."""

    def expire(_number: int, _frame: object) -> NoReturn:
        raise error

    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGVTALRM, expire)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
