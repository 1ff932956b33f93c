"""`opdiff generate --opinfo`: the samples of the installed PyTorch's own tests, as lines.

An OpInfo entry may wrap its operator and reorder the arguments, so each sample is called under the
tracer, which sees the real call.
"""

import logging
import random
import signal
import sys
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from inspect import isdatadescriptor
from typing import Any

import numpy

from opdiff._base.namespaces import look_up
from opdiff._base.refusal import SetUpError
from opdiff._commands.describe import in_full
from opdiff._frameworks.registry import REFERENCE, import_framework
from opdiff._trace.journal import Journal
from opdiff._trace.recorder import Recorder
from opdiff._trace.torch_hooks import make_mode


class _Entries(Journal):
    """Keeps them in memory."""

    def __init__(self) -> None:
        self.entries: list[str] = []

    def add(self, entry: str, count: int = 1) -> None:
        self.entries.append(entry)


def _spelled(name: str) -> str:
    """An entry's name as an API's: a function's if there is one."""
    name = name.removeprefix("torch.")
    apis = (home + name for home in ("torch.", "torch.Tensor.", "torch.ops.aten."))
    is_there = (api for api in apis if callable(found := look_up(api)) or isdatadescriptor(found))
    return next(is_there, f"torch.{name}")


class _Samples:
    def __init__(self, torch: Any) -> None:
        # Only now is PyTorch known to be there.
        from opdiff._catalogue.describing import dtypes_of

        self._dtypes = [getattr(torch, name) for name in dtypes_of(REFERENCE)]
        self._journal = _Entries()
        self._tracer = make_mode(torch, Recorder(self._journal))
        self._torch = torch

    def of(self, info: Any) -> Iterator[tuple[Any, Any]]:
        """In every dtype that lines and the CPU have, needing a gradient wherever there is one."""
        # `sample_inputs` would seed for each sample, which takes most of its time.
        self._torch.manual_seed(0)
        random.seed(0)
        numpy.random.seed(0)
        for dtype in filter(info.supported_dtypes("cpu").__contains__, self._dtypes):
            tracked = dtype in info.supported_backward_dtypes("cpu")
            for sample in info.sample_inputs_func(info, "cpu", dtype, tracked):
                yield info, sample

    def line(self, info: Any, sample: Any) -> str | None:
        """None if the sample raises, no line can say it, or it is made of several operators."""
        self._journal.entries.clear()
        # Without one, a line runs on the device under test.
        keywords = {name: value for name, value in sample.kwargs.items() if name != "device"}
        try:
            with self._tracer:
                info(sample.input, *sample.args, **keywords)
        except Exception:
            return None
        calls = [entry.split("\t", 1) for entry in self._journal.entries]
        own = [call for call in calls if f".{info.name}" in call[1].partition("(")[0]] or calls
        return own[0][1] if len(own) == 1 and not own[0][0] else None


def _op_db() -> Sequence[Any]:
    try:
        from torch.testing._internal.common_methods_invocations import op_db
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0]
        if package == REFERENCE:
            raise SetUpError(f"this build of PyTorch has no OpInfo: {error}") from None
        raise SetUpError(f"PyTorch's OpInfo needs {package}: pip install {package}") from None
    return op_db


def _lines(patterns: Sequence[str], count: int, seed: str) -> list[str]:
    """An operator's lines do not depend on what others are asked for."""
    samples = _Samples(import_framework(REFERENCE))
    variants = defaultdict(list)
    for info in _op_db():
        variants[info.name].append(info)
    names: dict[str, None] = {}
    for pattern in patterns:
        if not (matching := [n for n in sorted(variants) if fnmatchcase(_spelled(n), pattern)]):
            raise SetUpError(f"no operator of PyTorch's OpInfo matches {pattern}")
        names |= dict.fromkeys(matching)
    lines: dict[str, None] = {}
    unsaid: list[str] = []
    for name in names:
        pool = [sample for info in variants[name] for sample in samples.of(info)]
        random.Random(f"{seed} {name}").shuffle(pool)
        own: dict[str, None] = {}
        while pool and len(own) < count:
            if line := samples.line(*pool.pop()):
                own[line] = None
        lines |= own
        unsaid += [] if own else [_spelled(name)]
    if unsaid:
        print(f"opdiff: no line can say a sample of {', '.join(unsaid)}", file=sys.stderr)
    return list(lines)


def main(arguments: list[str]) -> int:
    count, seed, *patterns = arguments
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    try:
        lines = _lines(list(map(in_full, patterns)), int(count), seed)
    except SetUpError as error:
        print(f"opdiff: {error}", file=sys.stderr)
        return 2
    # End quietly when a reader such as `head` has had enough.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    for line in lines:
        print(line)
    return 0 if lines else 1
