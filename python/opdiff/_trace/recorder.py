"""Counts a call before it is made, so that the one that kills the program is in the trace."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

from .journal import Journal
from .lines import LineWriter, NotComputedError, UnwritableError
from .operators import loads_data

Call = tuple[str, Sequence[Any], Mapping[str, Any]]

NOT_AN_OPERATOR = "opdiff does not call it without a plugin"


class Dialect(ABC):
    """What a line needs to know of one framework."""

    def __init__(self) -> None:
        self.writer = LineWriter(self.text)

    @abstractmethod
    def text(self, value: Any) -> str | None:
        """A tensor, dtype or place as a line has it. None for anything else."""

    @abstractmethod
    def autocast(self, arguments: Sequence[Any]) -> str:
        """What a line has in `autocast(...)` for a call on these arguments. Empty if it is off."""


class _Thread(threading.local):
    in_kernel = False


class Recorder:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self.dialects: dict[str, Dialect] = {}
        """Of the frameworks that the program has imported."""
        self.thread = _Thread()

    def begin(
        self,
        dialect: Dialect,
        call: Call,
        obstacle: str = "",
        restate: Callable[[Call], Call] | None = None,
    ) -> str | None:
        """The call's entry, for `withdraw`.

        `obstacle` is a known reason not to make it a case. `restate` gives its public form.
        """
        if self.thread.in_kernel:
            return None
        line = call[0]
        try:
            api, arguments, keywords = restate(call) if restate else call
            if loads_data(api) and not _starts_with_tensor(dialect, api, arguments):
                raise UnwritableError("it copies data from Python")
            line = dialect.writer.line(api, arguments, keywords)
            if autocast := dialect.autocast([*arguments, *keywords.values()]):
                line += f" with autocast({autocast})"
        except NotComputedError:
            return None
        except UnwritableError as error:
            obstacle = str(error)
        except Exception as error:
            obstacle = f"reading its arguments raised {type(error).__name__}"
        entry = f"{obstacle}\t{line}"
        self._journal.add(entry)
        return entry

    def withdraw(self, entry: str | None, error: BaseException | None = None) -> None:
        """For a call that raised, or that declined its operands with NotImplemented."""
        # An interrupt is no fault of the call, nor is the private error that ends a recomputation.
        if (
            entry is None
            or not isinstance(error, Exception | None)
            or type(error).__name__[0] == "_"
        ):
            return
        self._journal.add(entry, -1)
        if error is not None:
            self._journal.add(f"it raised {type(error).__name__}\t" + entry.partition("\t")[2])

    def note_failure(self, framework: str, error: Exception) -> None:
        cause = " ".join(f"{type(error).__name__}: {error}".split())[:200]
        self._journal.add(f"the tracer could not attach: {cause}\t{framework}")


def _starts_with_tensor(dialect: Dialect, api: str, arguments: Sequence[Any]) -> bool:
    data = arguments[1:2] if ".Tensor." in api else arguments[:1]
    return any(map(dialect.text, data))


@cache
def recorder_for(folder: str) -> Recorder:
    return Recorder(Journal(folder))
