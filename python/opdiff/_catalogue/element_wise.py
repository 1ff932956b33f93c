"""Case lines for the element-wise operators that a name or a glob stands for."""

import re
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase

import numpy as np

from opdiff._base.arrays import Array, from_capsule, to_capsule
from opdiff._base.namespaces import members
from opdiff._base.refusal import Refusal
from opdiff._calls.binding import bind
from opdiff._catalogue.catalogue import Catalogue
from opdiff._catalogue.examples import example_lines
from opdiff._catalogue.plan import Plan
from opdiff._catalogue.shorthand import expand
from opdiff._exact import Unserved
from opdiff._frameworks.paddle.c_ops import CUSTOM_OPERATOR
from opdiff._frameworks.registry import names_for, support
from opdiff._native import Call
from opdiff._records.record import RECORDS

_MOST_OPERANDS = 3
# Some lie in any operator's domain, and some where it bends.
_VALUES = np.array([0.3, -7.5, 1.625, 0.7, 30.25, -0.45, 2.0, 0.0])
_PICKS = [4, 0, 0, 3, 7, 2, 1, 5, 6, 2, 3]
_OTHER_FORM = re.compile(r"\.(Tensor|_C_ops|ops|sparse|compat)\b|\._|_$")


def line_for(catalogue: Catalogue, api: str) -> str:
    """Even if no call of it is element-wise: its row will say why. Raises Refusal for a slip."""
    lines = list(_candidates(catalogue, api))
    catalogue.bind(Call(lines[0]))
    return next((line for line in lines if _probe(catalogue, line) is not None), lines[0])


def lines_matching(catalogue: Catalogue, glob: str) -> Iterator[str]:
    """One for each function that computes something."""
    seen: dict[int, object] = {}
    for api in _names_matching(catalogue, glob):
        for line in _candidates(catalogue, api):
            result = _probe(catalogue, line)
            if result is None:
                continue
            function = catalogue.bind(Call(line)).alias.function
            is_new = api.startswith("custom.") or id(function) not in seen
            if is_new and np.unique(result).size > 1 and not np.array_equal(result, _VALUES):
                seen[id(function)] = function
                yield line
            break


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


def _candidates(catalogue: Catalogue, api: str) -> Iterator[str]:
    """With its required arguments as tensors, and else as its record's examples have them."""
    aliases = catalogue.aliases
    record = aliases.find(api)
    if api.startswith("custom."):
        name = api.removeprefix("custom.")
        examples = example_lines(record, aliases) if record else [f'("{name}")']
        yield from (f'{CUSTOM_OPERATOR}("{name}"{line.split(chr(34), 2)[2]}' for line in examples)
        return
    counts = list(range(1, _MOST_OPERANDS + 1))
    with suppress(Refusal):
        if record is None:
            names_for(api).check(api, catalogue.snapshot)
        required = len(bind(aliases.resolve(api, record).signature, [], "").required)
        counts = [required] if required in counts else counts
    for count in counts:
        yield f"{api}({expand(', '.join(['f32[1]'] * count))})"
    if record is not None and record.example is not None:
        yield from (f"{api}({line.partition('(')[2]}" for line in example_lines(record, aliases))


def _probe(catalogue: Catalogue, line: str) -> Array | None:
    """The reference's result, if picking elements before the call and after it is the same.

    The subject is not called: it may lack the kernel, or crash.
    """
    call = Call(line)
    if not 0 < len(call.tensors) <= _MOST_OPERANDS or "L" in call.kinds:
        return None
    operands = [np.roll(_VALUES, 3 * i) for i in range(len(call.tensors))]
    try:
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
    def run(backend: str) -> Array:
        capsules = [to_capsule(x) for x in operands]
        done = plan.runner(backend).forward(call, capsules, [False] * len(capsules), 1, True, None)
        ((_, _, capsule, *_),) = done.outputs
        result = from_capsule(capsule)
        if done.drew_random or result.shape != operands[0].shape or result.dtype.kind not in "fc":
            raise TypeError("no number for each element")
        return result

    try:
        return run("exact")
    except Unserved:
        # It is listed all the same, so that its row says what keeps it from being measured.
        return run("reference")
