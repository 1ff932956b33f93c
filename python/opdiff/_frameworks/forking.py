"""Tries something in a fork, so that this process makes no device context."""

import os
import signal
from collections.abc import Callable

# Not 0, with which a library may end the process.
_DONE = 64


def succeeds_in_fork(attempt: Callable[[], None], seconds: int = 120) -> bool:
    """False if it raises, dies or hangs."""
    if (pid := os.fork()) == 0:
        try:
            signal.alarm(seconds)
            attempt()
            os._exit(_DONE)
        finally:
            os._exit(1)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == _DONE
