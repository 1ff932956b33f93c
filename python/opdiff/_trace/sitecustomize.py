"""Starts the tracer in any Python that has the trace's folder on its PYTHONPATH.

The folder holds a link to this file. Every Python 3 must be able to read it, and it imports little.
"""

import os
import sys

_PACKAGE = "_opdiff_trace"
_OLDEST_PYTHON = (3, 10)


def _import_tracer() -> None:
    package = type(sys)(_PACKAGE)
    package.__path__ = [os.path.dirname(os.path.realpath(__file__))]
    sys.modules[_PACKAGE] = package
    __import__(_PACKAGE + ".startup")


def _start(folder: str) -> None:
    if sys.version_info < _OLDEST_PYTHON:
        return
    if _PACKAGE not in sys.modules:
        _import_tracer()
        sys.modules[_PACKAGE + ".startup"].start(folder)


def _hand_over(folder: str) -> None:
    """Runs the sitecustomize that this one hides. `site` expects the error if there is none."""
    sys.path[:] = [entry for entry in sys.path if entry != folder]
    del sys.modules["sitecustomize"]
    __import__("sitecustomize")


if __name__ == "sitecustomize":
    try:
        _start(os.path.dirname(__file__))
    finally:
        _hand_over(os.path.dirname(__file__))
