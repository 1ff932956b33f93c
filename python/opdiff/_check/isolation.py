"""Runs a check in a process of its own, which may crash or hang."""

import multiprocessing
import os
import pickle
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any


class Watcher:
    """Tells the caller's process where the check is."""

    def __init__(self, pipe: Connection) -> None:
        self._pipe = pipe

    def variant(self, variant: str, name: str, call: str) -> None:
        self._pipe.send(("at", {"variant": variant, "name": name, "call": call}))

    def enter(self, stage: str, side: str) -> None:
        self._pipe.send(("at", {"stage": stage, "side": side}))


@dataclass(frozen=True)
class Death:
    verdict: str
    message: str
    place: dict[str, str]
    """What the `Watcher` last said."""


def _serve(work: Callable[[Watcher], Any] | bytes, pipe: Connection) -> None:
    try:
        function = pickle.loads(work) if isinstance(work, bytes) else work
        pipe.send(("done", function(Watcher(pipe))))
    except Exception as error:
        pipe.send(("raised", error))
    sys.stdout.flush()
    sys.stderr.flush()
    # The exit handlers are the caller's.
    os._exit(0)


def run_isolated(work: Callable[[Watcher], Any], can_fork: bool, patience: float) -> Any:
    """What `work` gives, or a `Death`. It may stay silent for `patience` seconds."""
    try:
        sent = work if can_fork else pickle.dumps(work)
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        problem = "beside an accelerator, the functions and arguments must be picklable"
        raise ValueError(f"isolate: {problem}: {error}") from error
    context: Any = multiprocessing.get_context("fork" if can_fork else "spawn")
    ours, theirs = context.Pipe(duplex=False)
    process = context.Process(target=_serve, args=(sent, theirs))
    process.start()
    theirs.close()
    place: dict[str, str] = {}
    try:
        with suppress(EOFError):
            while ours.poll(patience):
                kind, content = ours.recv()
                if kind == "raised":
                    raise content
                if kind == "done":
                    return content
                place |= content
            return Death("timeout", f"no answer in {patience:g} s", place)
        process.join()
        code = process.exitcode
        how = f"by {signal.Signals(-code).name}" if code < 0 else f"with exit status {code}"
        return Death("crash", f"the process ended {how}", place)
    finally:
        process.kill()
        process.join()
        ours.close()
