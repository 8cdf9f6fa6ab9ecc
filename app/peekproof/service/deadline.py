"""Ends a process that was told to stop before its supervisor loses patience."""

import os
import signal
import threading
from collections.abc import Callable
from functools import partial
from types import FrameType
from typing import Any

SECONDS_FOR_REQUESTS = 20
# Compose and Kubernetes kill after 30.
_SECONDS_TO_STOP = 27


def limit_stopping(last_words: Callable[[], None]) -> None:
    """Call it once the server handles the signals.

    Nothing else ends a thread's wait for a frozen or locked database. Whatever is cut short has not
    been acknowledged.
    """

    def give_up() -> None:
        try:
            last_words()
        finally:
            os._exit(0)

    def begin(stop: Callable[..., Any], number: int, frame: FrameType | None) -> None:
        timer = threading.Timer(_SECONDS_TO_STOP, give_up)
        timer.daemon = True
        timer.start()
        stop(number, frame)

    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGTERM, signal.SIGINT):
            if callable(stop := signal.getsignal(number)):
                signal.signal(number, partial(begin, stop))
