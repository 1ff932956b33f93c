"""What a test runner sets for every check of its process. Importing this imports no framework."""

from collections.abc import Callable
from dataclasses import dataclass

from opdiff._check.results import Summary


@dataclass
class Defaults:
    """For the options of these names, where a check does not give them."""

    seed: int = 0
    thorough: bool = False
    budget: float | None = None
    isolate: bool = False
    only: str | None = None


DEFAULTS = Defaults()

LISTENERS: list[Callable[[Summary], None]] = []
"""Each gets every check's summary, in the caller's process, before it returns or raises."""
