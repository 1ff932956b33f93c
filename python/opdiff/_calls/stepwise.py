"""A record's reference in float64, watched step by step. A step is one ATen operator.

| Backend | Each step |
|---|---|
| stepwise:steps:DTYPE | has its results rounded to the dtype |
| stepwise:constants:DTYPE | is split into its formula, whose numbers are rounded too |
| stepwise:reciprocals:DTYPE | is split too, and divides by rounded reciprocals |
| stepwise:copies | is refused if it does arithmetic, or chooses among values that may be equal |
| stepwise:choices | is refused if it does arithmetic |
"""

import functools
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch

from opdiff._base.refusal import Reason, Refusal
from opdiff._calls.forward_pass import Run
from opdiff._calls.runners import Body, Procedure, ReferenceRunner
from opdiff._frameworks.framework import Framework
from opdiff._native import Call
from opdiff._records.results import flatten

# With the views, these have one right result in any dtype.
_COPIES = re.compile(
    r"""clone|_?(to_)?copy|\w+_copy|_unsafe_view|(new_)?(zeros|ones|full|empty)(_like|_strided)?
    |zero|fill|eye|scalar_tensor|_efficientzerotensor|complex|_?conj_physical|resize
    |cat|stack|block_diag|unsafe_split\w*|repeat|flip|roll|rot90|tri[lu]|diag_embed
    |(pixel|channel)_(un)?shuffle|im2col|constant_pad_nd|(reflection|replication)_pad\dd
    |_?upsample_nearest(_exact)?\dd|(slice|select|diagonal)_(backward|scatter)
    |_?(unsafe_)?index(_select|_fill|_put|_put_impl)?|gather|take|embedding|scatter|where
    |masked_(fill|select|scatter)|nonzero|count_nonzero|any|all|searchsorted|bucketize
    |eq|ne|[lg][te]|equal|isin|isnan|is(pos|neg)?inf|signbit|logical_\w+
    |abs|neg|sign|copysign|floor|ceil|trunc|round|heaviside|nan_to_num
    |relu|(threshold|hardtanh|hardshrink)(_backward)?|clamp(_min|_max)?|f?(max|min)(imum)?|amax|amin
    |aminmax""",
    re.VERBOSE,
)
_CHOICES = re.compile(
    r"(max|min)\.dim|arg(max|min)|cum(max|min)|sort|topk|kthvalue|(nan)?median|mode|_?unique\w*"
    r"|(adaptive_)?max_pool\dd(_with_indices)?"
)
# Beside the element-wise operators, kernels take these in several steps. The formulas of the rest
# are left whole: they hold running sums or coordinates, which no kernel may keep in the dtype.
_FORMULAS = re.compile(
    r"softmax|logsumexp|sigmoid|glu|softplus|hard(swish|sigmoid)|elu|mish|_norm|(?<!ctc)_loss"
    r"|entropy|^(var|std)|^mean|^b?add(b?mm|mv|r)$|cross$"
)
# These make weights of their own, which a kernel may round. Each way scales them to one side.
_WEIGHTED = re.compile(r"upsample_(bi|tri|linear)|avg_pool|fft")
_SIDES = {"constants": -1, "reciprocals": 1}
_ARITHMETIC = ("add", "sub", "rsub", "mul", "div")


def _name(operator: Any) -> str:
    return operator.overloadpacket.__name__.removesuffix("_")


def _inexact_tensors(*values: Any) -> list[Any]:
    leaves: list[Any] = []
    flatten(values, leaves)
    return [x for x in leaves if torch.is_tensor(x) and (x.is_floating_point() or x.is_complex())]


@contextmanager
def watching(mode: object) -> Iterator[None]:
    """The public class would import torch.compile."""
    torch._C._push_on_torch_dispatch_stack(mode)
    try:
        yield
    finally:
        torch._C._pop_torch_dispatch_stack(None)


class _NoArithmetic:
    def __init__(self, may_choose: bool) -> None:
        self._may_choose = may_choose

    def _is_exact(self, operator: Any, args: Sequence[Any]) -> bool:
        name, overload = _name(operator), operator._overloadname
        if _CHOICES.fullmatch(name) or _CHOICES.fullmatch(f"{name}.{overload}"):
            return self._may_choose
        accumulates = "index_put" in name and len(args) > 3 and args[3]
        if accumulates or "reduce" in overload or "decimals" in overload:
            return False
        if name == "abs":
            return not args[0].is_complex()
        return operator.is_view or _COPIES.fullmatch(name) is not None

    def __torch_dispatch__(
        self, operator: Any, _: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        exact = self._is_exact(operator, args)
        # Values that come in from Python or NumPy may have been computed there.
        from_outside = _name(operator) == "lift_fresh" and args[0].ndim > 0
        if not from_outside and (exact or not _inexact_tensors(args)):
            result = operator(*args, **(kwargs or {}))
            if exact or not _inexact_tensors(result):
                return result
        raise Refusal(Reason.NO_REFERENCE, f"{operator} may have to round")


@functools.cache
def _formula(operator: Any) -> Any:
    name = _name(operator)
    has_steps = torch.Tag.pointwise in operator.tags or _FORMULAS.search(name)
    if not has_steps or operator._schema.is_mutable or _COPIES.fullmatch(name):
        return None
    if name == "mean":
        return lambda x, *axes, **options: _mean(x, x.sum(*axes, **options))
    return torch._decomp.decomposition_table.get(operator)


def _mean(x: Any, total: Any) -> Any:
    return total / (x.numel() // max(total.numel(), 1))


class _Rounding:
    def __init__(self, way: str, dtype: str) -> None:
        self._way = way
        self._dtype = getattr(torch, dtype)
        self._splitting: set[Any] = set()

    def round(self, tensors: Sequence[Any]) -> None:
        for x in tensors:
            if x.layout is torch.strided and not x._is_zerotensor():
                # Through `data`, autograd does not see a saved tensor change.
                for part in (x.data.real, x.data.imag) if x.is_complex() else (x.data,):
                    part.copy_(part.to(self._dtype))

    def _number(self, value: float) -> float:
        rounded = torch.tensor(value, dtype=torch.float64).to(self._dtype)
        return rounded.item() if rounded.isfinite() else value

    def __torch_dispatch__(
        self, operator: Any, _: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        name, kwargs = _name(operator), kwargs or {}
        if self._way == "constants":
            args = [self._number(x) if type(x) is float else x for x in args]
        if name in _ARITHMETIC and _inexact_tensors(args[0]) and type(args[1]) in (int, float):
            x, number, *rest = args
            if self._way == "constants":
                args = (x, self._number(number), *rest)
            elif self._way == "reciprocals" and name == "div" and number and not kwargs:
                args = (x, 1 / (self._number(1 / number) or 1 / number), *rest)
        elif self._way != "steps" and operator not in self._splitting and _formula(operator):
            self._splitting.add(operator)
            try:
                with watching(self):
                    result = _formula(operator)(*args, **kwargs)
            finally:
                self._splitting.remove(operator)
            if result is not NotImplemented:
                return result
        result = operator(*args, **kwargs)
        if self._way in _SIDES and _WEIGHTED.search(name):
            result.data.mul_(1 + _SIDES[self._way] * torch.finfo(self._dtype).eps / 3)
        if not operator.is_view and name != "_unsafe_view":
            written = args[0] if operator._schema.is_mutable else ()
            self.round(_inexact_tensors(result, written))
        return result


def mode_for(backend: str) -> object:
    _, way, *dtype = backend.split(":")
    return _Rounding(way, *dtype) if dtype else _NoArithmetic(way == "choices")


class _WatchedRun:
    def __init__(self, run: Run, mode: object) -> None:
        self._run = run
        self.backward = watching(mode)(run.backward)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._run, name)


class StepwiseRunner(ReferenceRunner):
    def __init__(self, name: str, framework: Framework, body: Body, procedure: Procedure) -> None:
        # Under that name it keeps out of autocast.
        super().__init__("reference", framework, body, procedure)
        self._mode = mode_for(name)

    def run(self, call: Call, inputs: list[Any], observed: Run | None) -> Any:
        if isinstance(self._mode, _Rounding):
            self._mode.round(_inexact_tensors(inputs))
        with watching(self._mode):
            return _WatchedRun(super().run(call, inputs, observed), self._mode)
