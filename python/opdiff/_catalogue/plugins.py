"""Runs the user's plugin files."""

import importlib
import re
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from opdiff._base.refusal import SetUpError
from opdiff._records.record import declared_by_plugin

_SPEC_SIGNS = re.compile(rb"^(__spec__\s*[:=]|class \w+TestSpec\b)", re.MULTILINE)
KERNEL_ENTRY = re.compile(r"kernel=(.+?:[\w.]+)(?:=(.+))?", re.DOTALL)
"""Among the plugins, a subject and its reference: src/exec/kernel_entry.h."""


def plugin_files(plugins: Sequence[str]) -> list[str]:
    return [entry for entry in plugins if not KERNEL_ENTRY.fullmatch(entry)]


def is_spec_file(path: str | Path) -> bool:
    """Whether it holds a table's TestSpecs. Such a file runs only when a row needs it."""
    return bool(_SPEC_SIGNS.search(Path(path).read_bytes()))


@contextmanager
def blaming(what: str) -> Iterator[None]:
    """Around the user's code: its error is shown with its own frames alone."""
    try:
        yield
    except (Exception, SystemExit) as error:
        report = traceback.TracebackException.from_exception(error)
        ours = (
            "<frozen importlib",
            str(Path(importlib.__file__).parent),
            str(Path(__file__).parent),
        )
        report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(ours)]
        raise SetUpError(f"{what} failed:\n{''.join(report.format())}") from None


def run_plugin(path: str) -> ModuleType:
    """As a module of its own, which can import its neighbours."""
    module = ModuleType(f"opdiff_plugin_{len(sys.modules)}")
    module.__file__ = path
    sys.modules[module.__name__] = module
    # Last, so that a neighbour cannot shadow a framework's module.
    sys.path.append(str(Path(path).parent))
    with blaming(f"the plugin {path}"), declared_by_plugin():
        exec(compile(Path(path).read_bytes(), path, "exec"), vars(module))
    return module
