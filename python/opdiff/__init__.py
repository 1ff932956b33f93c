"""What a plugin needs to describe an operator. docs/operators.md explains each name."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from opdiff._records.domains import Axis, Constant, Index, Magnitude, Range, Scalar, Size, Whole
    from opdiff._records.record import legal, op
    from opdiff._records.results import UNSPECIFIED, demand, differs_from_docs, require

__all__ = [
    "UNSPECIFIED",
    "Axis",
    "Constant",
    "Index",
    "Magnitude",
    "Range",
    "Scalar",
    "Size",
    "Whole",
    "demand",
    "differs_from_docs",
    "legal",
    "op",
    "require",
]


def __getattr__(name: str) -> object:
    # On demand, so that the console script starts without NumPy.
    if name in __all__:
        for home in ("record", "domains", "results"):
            module = importlib.import_module(f"opdiff._records.{home}")
            if hasattr(module, name):
                return getattr(module, name)
    raise AttributeError(f"module 'opdiff' has no attribute {name!r}")
