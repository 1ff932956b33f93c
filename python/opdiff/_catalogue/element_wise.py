"""Case lines for the element-wise operators that a name or a glob stands for."""

import os
import re
import signal
from collections.abc import Callable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import compress

import numpy as np

from opdiff._base.arrays import Array, from_capsule, to_capsule
from opdiff._base.namespaces import look_up, members
from opdiff._base.refusal import Refusal
from opdiff._calls.binding import bind
from opdiff._catalogue.catalogue import Catalogue
from opdiff._catalogue.examples import example_lines
from opdiff._catalogue.plan import Plan
from opdiff._catalogue.shorthand import expand
from opdiff._frameworks.paddle.c_ops import CUSTOM_OPERATOR
from opdiff._frameworks.registry import names_for, support
from opdiff._native import Call
from opdiff._records.record import RECORDS

_MOST_OPERANDS = 3
_PROBE_SECONDS = 20
# Some lie in any operator's domain, and some where it bends.
_VALUES = np.array([0.3, -7.5, 1.625, 0.7, 30.25, -0.45, 2.0, 0.0])
_PICKS = [4, 0, 0, 3, 7, 2, 1, 5, 6, 2, 3]
_OTHER_FORM = re.compile(r"\.(Tensor|_C_ops|ops|sparse|compat)\b|\._|_$")


def line_for(catalogue: Catalogue, api: str) -> str:
    """Even if no call of it is element-wise: its row will say why. Raises Refusal for a slip."""
    lines = _candidates(catalogue, api)
    catalogue.bind(Call(lines[0]))
    return next(_surviving(lambda line: _probe(catalogue, line) is not None, lines), lines[0])


def lines_matching(catalogue: Catalogue, glob: str) -> list[str]:
    """One for each function that computes something."""

    def computes(line: str) -> bool:
        result = _probe(catalogue, line)
        return not (result is None or np.unique(result).size == 1 or np.allclose(result, _VALUES))

    apis = _names_matching(catalogue, glob)
    origins = {line: api for api in apis for line in _candidates(catalogue, api)}
    functions: dict[object, str] = {}
    for line in _surviving(computes, list(origins)):
        api = origins[line]
        # A property has a new getter each time, and all custom operators have one function.
        is_named = api.startswith("custom.") or not callable(look_up(api))
        functions.setdefault(api if is_named else id(look_up(api)), line)
    return sorted(functions.values())


def _surviving(test: Callable[[str], bool], lines: list[str]) -> Iterator[str]:
    """Those that pass. The tests run in a child, since an illegal call may crash or hang."""
    answers = b""
    while len(answers) < len(lines):
        reading, writing = os.pipe()
        if (child := os.fork()) == 0:
            try:
                for line in lines[len(answers) :]:
                    signal.alarm(_PROBE_SECONDS)
                    os.write(writing, bytes([test(line)]))
            finally:
                os._exit(0)
        os.close(writing)
        with open(reading, "rb") as pipe:
            # The 0 is for the line at which it died, if it did.
            answers += pipe.read() + b"\0"
        os.waitpid(child, 0)
    return compress(lines, answers)


def _names_matching(catalogue: Catalogue, glob: str) -> list[str]:
    """Methods, in-place forms and the like only where the glob spells them, or a plugin's are."""
    homes = (
        home for root in catalogue.frameworks.subjects for home in support(root).names.namespaces
    )
    names = {*RECORDS, *(api for home in homes for api in members(home))}
    spelt = {form[0] for form in _OTHER_FORM.finditer(glob)}

    def is_wanted(api: str) -> bool:
        is_plugins = api in RECORDS and RECORDS[api].from_plugin
        as_called = f"paddle.{api}" if api.startswith("custom.") else api
        return (fnmatchcase(api, glob) or fnmatchcase(as_called, glob)) and (
            is_plugins or all(form[0] in spelt for form in _OTHER_FORM.finditer(api))
        )

    # Of a function's names, its record's comes first.
    return sorted(filter(is_wanted, names), key=lambda api: (api not in RECORDS, len(api), api))


def _candidates(catalogue: Catalogue, api: str) -> list[str]:
    """With its required arguments as tensors, and else as its record's examples have them."""
    aliases = catalogue.aliases
    record = aliases.find(api)
    if api.startswith("custom."):
        first = f'{CUSTOM_OPERATOR}("{api.removeprefix("custom.")}"'
        examples = example_lines(record, aliases) if record else ['"")']
        return [first + line.split('"', 2)[2] for line in examples]
    counts = list(range(1, _MOST_OPERANDS + 1))
    with suppress(Refusal):
        if record is None:
            names_for(api).check(api, catalogue.snapshot)
        required = len(bind(aliases.resolve(api, record).signature, [], "").required)
        counts = [required] if required in counts else counts
    examples = []
    if record is not None and record.example is not None:
        examples = [f"{api}({line.partition('(')[2]}" for line in example_lines(record, aliases)]
        # A reference may take a tensor where the operator wants a number.
        counts = [n for n in counts if any(line.count("Tensor(") >= n for line in examples)]
    return [*(f"{api}({expand(', '.join(['f32[1]'] * n))})" for n in counts), *examples]


def _probe(catalogue: Catalogue, line: str) -> Array | None:
    """The reference's result, if picking elements before the call and after it is the same.

    The subject is not asked, since it may lack the kernel.
    """
    try:
        call = Call(line)
        if not 0 < len(call.tensors) <= _MOST_OPERANDS or "L" in call.kinds:
            return None
        operands = [np.roll(_VALUES, 3 * i) for i in range(len(call.tensors))]
        plan = catalogue.bind(call)
        if plan.random or not all(plan.parameters[owner].free for owner in call.owners):
            return None
        whole = _result(plan, call, [x.reshape(2, 4) for x in operands]).ravel()
        picked = _result(plan, call, [x[_PICKS] for x in operands])
    except Exception:
        # Most names are something else, and refuse these operands in any number of ways.
        return None
    same = np.allclose(whole[_PICKS], picked, 1e-5, 0, equal_nan=True)
    return whole if same and np.isfinite(whole).any() else None


def _result(plan: Plan, call: Call, operands: list[Array]) -> Array:
    capsules = [to_capsule(x) for x in operands]
    run = plan.runner("reference").forward(call, capsules, [False] * len(capsules), 1, True, None)
    ((_, _, capsule, *_),) = run.outputs
    result = from_capsule(capsule)
    if run.drew_random or result.shape != operands[0].shape or result.dtype.kind not in "fc":
        raise TypeError("no number for each element")
    return result
