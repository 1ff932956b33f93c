"""`opdiff generate --opinfo`: the samples of the installed PyTorch's own tests, as lines.

An OpInfo entry may wrap its operator and reorder the arguments, so each sample is called under the
tracer, which sees the real call.
"""

import random
import signal
import sys
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Any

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


def _api(line: str) -> str:
    return line.partition("(")[0]


class _Samples:
    def __init__(self, torch: Any) -> None:
        self._journal = _Entries()
        self._tracer = make_mode(torch, Recorder(self._journal))
        self._torch = torch

    def of(self, info: Any) -> Iterator[tuple[Any, Any]]:
        """In every dtype that the CPU supports, needing a gradient wherever there is one."""
        for dtype in sorted(info.supported_dtypes("cpu"), key=str):
            self._torch.manual_seed(0)
            random.seed(0)
            tracked = dtype in info.supported_backward_dtypes("cpu")
            yield from ((info, sample) for sample in info.sample_inputs("cpu", dtype, tracked))

    def line(self, info: Any, sample: Any) -> str | None:
        """None if the sample raises, no line can say it, or it is made of several operators."""
        self._journal.entries.clear()
        try:
            with self._tracer:
                info(sample.input, *sample.args, **sample.kwargs)
        except Exception:
            return None
        calls = [entry.split("\t", 1) for entry in self._journal.entries]
        own = [call for call in calls if f".{info.name}" in _api(call[1])] or calls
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


def _lines(patterns: Sequence[str], count: int, seed: str) -> dict[str, list[str]]:
    """By API. Its lines do not depend on what other APIs are asked for."""
    import_framework(REFERENCE)
    samples = _Samples(sys.modules[REFERENCE])
    variants = defaultdict(list)
    for info in _op_db():
        variants[info.name].append(info)
    found: dict[str, dict[str, None]] = defaultdict(dict)
    for name, infos in variants.items():
        firsts = [first for info in infos if (first := next(samples.of(info), None))]
        apis = {f"{REFERENCE}.{name}", *(_api(samples.line(*first) or "") for first in firsts)} - {
            ""
        }
        # Some samples of max_pool2d call max_pool2d_with_indices.
        if not any(
            fnmatchcase(api, p) or p.startswith(f"{api}_") for api in apis for p in patterns
        ):
            continue
        pool = [sample for info in infos for sample in samples.of(info)]
        random.Random(f"{seed} {name}").shuffle(pool)
        for line in filter(None, (samples.line(*sample) for sample in pool)):
            found[_api(line)][line] = None
            if all(len(found[api]) >= count for api in {*apis, _api(line)} if api in found):
                break
    return {api: list(lines)[:count] for api, lines in found.items()}


def main(arguments: list[str]) -> int:
    count, seed, *given = arguments
    patterns = list(map(in_full, given))
    warnings.simplefilter("ignore")
    try:
        found = _lines(patterns, int(count), seed)
        matches = [sorted(api for api in found if fnmatchcase(api, p)) for p in patterns]
        for pattern, apis in zip(patterns, matches, strict=True):
            if not apis:
                raise SetUpError(f"PyTorch's OpInfo has no sample of {pattern} that a line can say")
    except SetUpError as error:
        print(f"opdiff: {error}", file=sys.stderr)
        return 2
    # End quietly when a reader such as `head` has had enough.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    for api in dict.fromkeys(api for apis in matches for api in apis):
        print(*found[api], sep="\n")
    return 0
