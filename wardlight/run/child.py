"""A process that `launch.start` began. Its overrides come through its standard input."""

import os
import pickle
import sys
import threading

from wardlight.cli import guarded, train
from wardlight.run.stopping import STOPPED


def _end_with_parent() -> None:
    while os.read(0, 1):
        pass
    os._exit(STOPPED)


def _train() -> int:
    sys.path += pickle.load(sys.stdin.buffer)
    overrides = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    return train([overrides])


if __name__ == "__main__":
    sys.exit(guarded(_train))
