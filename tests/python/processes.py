"""A run in the background, and its processes."""

import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

from runner import OPDIFF


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return result


@contextmanager
def running(*arguments, prefix=(), **options):
    """`opdiff run`, which does not outlive the block."""
    command = [*prefix, OPDIFF, "run", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def children(pid):
    try:
        listed = Path(f"/proc/{pid}/task/{pid}/children").read_text()
    except OSError:
        return []
    return list(filter(is_alive, map(int, listed.split())))
