"""Ctrl-C and SIGTERM, as one `KeyboardInterrupt` whatever was running."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

STOPPED = 130
"""The exit status."""
SIGNALS = (signal.SIGINT, signal.SIGTERM)
_received: list[int] = []


def _stop(number: int, _frame: object) -> None:
    _received.append(number)
    raise KeyboardInterrupt


def listen() -> None:
    if threading.current_thread() is threading.main_thread():
        for number in SIGNALS:
            signal.signal(number, _stop)


@contextmanager
def stoppable() -> Iterator[None]:
    """Libraries turn an interrupt into an error or an exit of their own. This turns it back."""
    before = {number: signal.getsignal(number) for number in SIGNALS}
    if before[signal.SIGINT] is not _stop:
        _received.clear()
    listen()
    try:
        yield
    except BaseException as error:
        if _received:
            raise KeyboardInterrupt from error
        raise
    finally:
        if threading.current_thread() is threading.main_thread():
            for number, handler in before.items():
                signal.signal(number, handler or signal.SIG_DFL)
