"""A process that `launch.start` began. Its overrides come through its standard input."""

import os
import pickle
import sys
import threading
import time

from wardlight.cli import guarded, train
from wardlight.run.stopping import STOPPED

GRACE_SECONDS = 5


def _end_with_parent() -> None:
    while os.read(0, 1):
        pass
    os._exit(STOPPED)


def _train() -> int:
    sys.path += pickle.load(sys.stdin.buffer)
    overrides = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    try:
        return train([overrides])
    except RuntimeError:
        # A rank that is stopped breaks the others' connections. The parent then ends them, so the
        # error is shown only if it was the cause.
        time.sleep(GRACE_SECONDS)
        raise


if __name__ == "__main__":
    sys.exit(guarded(_train))
