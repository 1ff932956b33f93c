"""What a check gives back or raises. Importing this imports no framework."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Row:
    """One check's verdict on one case: `Row` in src/verdict/row.h, with names for its enums."""

    id: int
    case: str
    api: str
    check: str
    device: str
    verdict: str
    message: str
    kind: str | None = None
    stage: str | None = None
    side: str | None = None
    reason: str | None = None
    reference: str = ""
    outputs_compared: int = 0
    gradients_compared: int = 0
    details: str = ""
    tensors: Sequence[Mapping[str, Any]] = ()
    """With the fields of `TensorErrors` in src/verdict/outcome.h."""
    seconds: float = 0


@dataclass(frozen=True, repr=False)
class Summary:
    """What `opdiff.check` has tried. Print it to read all of it."""

    name: str
    framework: str
    seed: int
    passed: Mapping[str, int] = field(default_factory=dict)
    """How many variants passed, by the names that `checks` takes."""
    declined: Sequence[str] = ()
    """The variants on which the subject raised, each with its complaint."""
    dropped: int = 0
    """How many the reference refused."""
    left_out: int = 0
    """How many did not fit the budget or the memory."""
    notes: Sequence[str] = ()
    """What was not checked, and what went wrong only at extreme scales."""
    seconds: float = 0
    rows: Sequence[Row] = ()

    def __repr__(self) -> str:
        counts = ", ".join(f"{check} {count}" for check, count in self.passed.items())
        head = [f"{self.name}: {sum(self.passed.values())} variants passed ({counts or 'none'})"]
        others = {
            "declined": len(self.declined),
            "refused by the reference": self.dropped,
            "left out for time or memory": self.left_out,
        }
        head += [f"{count} {what}" for what, count in others.items() if count]
        lines = [f"note: {note}" for note in self.notes]
        lines += [f"declined: {variant}" for variant in self.declined[:_MOST_SHOWN]]
        if len(self.declined) > _MOST_SHOWN:
            lines.append(f"declined: {len(self.declined) - _MOST_SHOWN} more")
        return "\n  ".join([", ".join(head), *lines])


_MOST_SHOWN = 5


class Mismatch(AssertionError):
    """The subject is wrong, or nothing of it could be checked.

    The tensors are those of the shrunk call, on the example's devices.
    """

    __module__ = "opdiff"

    summary: Summary
    call: str = ""
    """The shrunk call, as a case line."""
    shared: str = ""
    """What the failing variants share, or empty."""
    variant: str = ""
    """For `only`."""
    rerun: str = ""
    """A line of Python that runs this variant alone."""
    inputs: tuple[Any, ...] = ()
    """The positional arguments, as they were before the call."""
    kwargs: Mapping[str, Any] = {}
    output_gradients: tuple[Any, ...] = ()
    """One for each tensor of the result, or None. Empty if forward has failed."""
    actual: Any = None
    """The wrong output or gradient."""
    expected: Any = None
    index: tuple[int, ...] | None = None
    """Of the worst element of `actual`."""
