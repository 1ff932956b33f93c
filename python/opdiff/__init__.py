"""`check` tests a kernel: see docs/kernels.md. The rest describes operators: docs/operators.md."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from opdiff._check.api import check
    from opdiff._check.results import Mismatch, Summary
    from opdiff._records.domains import Axis, Constant, Index, Magnitude, Range, Scalar, Size, Whole
    from opdiff._records.record import legal, op
    from opdiff._records.results import UNSPECIFIED, demand, differs_from_docs, require

__all__ = [
    "UNSPECIFIED",
    "Axis",
    "Constant",
    "Index",
    "Magnitude",
    "Mismatch",
    "Range",
    "Scalar",
    "Size",
    "Summary",
    "Whole",
    "check",
    "demand",
    "differs_from_docs",
    "legal",
    "op",
    "require",
]

_HOMES = ("_check.results", "_records.record", "_records.domains", "_records.results", "_check.api")


def __getattr__(name: str) -> object:
    # On demand, so that the console script starts without NumPy.
    if name in __all__:
        for home in _HOMES:
            module = importlib.import_module(f"opdiff.{home}")
            if hasattr(module, name):
                return getattr(module, name)
    raise AttributeError(f"module 'opdiff' has no attribute {name!r}")
