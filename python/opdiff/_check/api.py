"""`opdiff.check`. docs/kernels.md explains it."""

import json
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, Literal, get_args

from opdiff import _native
from opdiff._check.caller import borrowed
from opdiff._check.failure import Failure, as_mismatch
from opdiff._check.isolation import Death, Watcher, run_isolated
from opdiff._check.kernel import Kernel, source_of
from opdiff._check.request import Dims, Request, Sizes, chosen, name_axes
from opdiff._check.results import Row, Summary
from opdiff._check.session import DEFAULTS, LISTENERS

Check = Literal["shapes", "layout", "values", "frozen", "stable", "gradient"]
Strictness = Literal["declined", "extreme", "bits"]

_SECONDS = 10
_SECONDS_THOROUGHLY = 120
# On a busy machine, a default budget may take so many times as long on the clock.
_SLOWDOWN = 10
# One pass may take so many budgets before an isolated check calls it a hang.
_PATIENCE = 8
_LEAST_PATIENCE = 5


def check(
    subject: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any] | None = None,
    *,
    reference: Callable[..., Any] | None = None,
    dims: Dims | None = None,
    sizes: Sizes | None = None,
    domains: Mapping[Any, Any] | None = None,
    mutates: str | Collection[str | int] = (),
    checks: Collection[Check] | None = None,
    backward: bool = True,
    dtypes: Iterable[Any] = (),
    large: bool | int = False,
    strict: bool | Collection[Strictness] = False,
    atol: float | None = None,
    rtol: float | None = None,
    budget: float | None = None,
    thorough: bool | None = None,
    seed: int | None = None,
    isolate: bool | None = None,
    only: str | None = None,
) -> Summary:
    """Tests `subject` on the example `args` and on variants of them, forward and backward.

    Raises `Mismatch` if it is wrong, or if nothing could be checked. Options name an argument by
    its parameter or its position.

    Args:
        reference: a plain function of the same arguments, which gives the right result.
        dims: such as `{"x": ("rows", 64)}`. A name ties axes together, and a number pins one.
        sizes: the extents that a named axis may have, such as `{"rows": range(16, 999, 16)}`.
        domains: an argument's legal values: `(low, high)`, a domain such as `Index`, or a function.
        mutates: the arguments that the subject may write to.
        checks: the variants to try beside the example; all by default.
        backward: False leaves out all gradients.
        dtypes: others to try in place of the example's.
        large: also tries a tensor of more than 2^31 elements, or than this many.
        strict: what is to fail, and not be noted: "declined" variants, errors at "extreme" scales,
            and repeated calls on an accelerator that differ in their last "bits".
        atol, rtol: replace the default standard, for a kernel that approximates on purpose.
        budget: the seconds after which no further variant starts; by default 10 of work a dtype.
        thorough: tries more and larger shapes, with a default budget of 120 seconds.
        seed: chooses the variants' values.
        isolate: runs in another process, so that a crash or a hang is a `Mismatch` too.
        only: runs just the variant that a `Mismatch` has named.
    """
    __tracebackhide__ = True
    began = time.perf_counter()
    if not callable(subject) or not (reference is None or callable(reference)):
        raise TypeError("opdiff.check: the subject and the reference must be callable")
    if not isinstance(args, tuple | list):
        raise TypeError(f"opdiff.check: args must be a tuple, not a {type(args).__name__}")
    thorough = DEFAULTS.thorough if thorough is None else thorough
    seed = DEFAULTS.seed if seed is None else seed
    dtype_names = [str(dtype).rpartition(".")[2] for dtype in dtypes]
    budget = DEFAULTS.budget if budget is None else budget
    slowdown = _SLOWDOWN if budget is None else 1
    if budget is None:
        budget = (_SECONDS_THOROUGHLY if thorough else _SECONDS) * (1 + len(dtype_names))
    limits = {"budget": budget, "seed": seed, "large": large, "atol": atol or 0, "rtol": rtol or 0}
    for name, number in limits.items():
        if not number >= 0 or (
            name in ("seed", "large") and not (isinstance(number, int) and number < 2**62)
        ):
            raise ValueError(f"{name} cannot be {number!r}")

    mutated = mutates.split() if isinstance(mutates, str) else list(mutates)
    # A computation earns no pass by agreeing with itself.
    judge = None if reference == subject else reference
    make_kernel = partial(Kernel, subject, judge, args, dict(kwargs or {}), domains or {}, mutated)
    kernel = make_kernel()
    settings = {"seed": seed, "device": kernel.framework.device, "forward_only": not backward}
    if atol is not None or rtol is not None:
        settings |= {"standard": "tolerance", "atol": atol or 0, "rtol": rtol or 0}
    request = Request(
        json.dumps(settings),
        chosen("checks", True if checks is None else checks, get_args(Check)),
        chosen("strict", strict, get_args(Strictness)),
        dtype_names,
        2**31 if large is True else int(large),
        budget,
        slowdown,
        thorough,
        only or DEFAULTS.only or "",
        *name_axes(kernel, dims or {}, sizes or {}),
    )

    isolate = DEFAULTS.isolate if isolate is None else isolate
    if isolate:
        patience = min(max(_PATIENCE * budget, _LEAST_PATIENCE), 86400)
        work = partial(_check_apart, make_kernel, request)
        report = run_isolated(work, kernel.framework.can_fork(), patience)
    else:
        report = _check_here(kernel, request)
    if isinstance(report, Death):
        report = _report_of(report, kernel)

    failure = report.pop("failure")
    report["rows"] = [Row(**row) for row in report["rows"]]
    seconds = time.perf_counter() - began
    summary = Summary(
        kernel.name, kernel.framework.name, seconds=seconds, **{"seed": seed, **report}
    )
    for listener in LISTENERS:
        listener(summary)
    if failure is None:
        return summary

    given = {
        "reference": reference is not None and source_of(reference, "reference"),
        "dims": dims and repr(dims),
        "domains": domains and "domains",
        "mutates": mutated and repr(mutated),
        "backward": not backward and "False",
        "dtypes": dtype_names and repr(dtype_names),
        "strict": request.strict and repr(request.strict),
        "atol": atol is not None and repr(atol),
        "rtol": rtol is not None and repr(rtol),
        "isolate": isolate and "True",
    }
    words = [source_of(subject, "kernel"), "args, kwargs" if kwargs else "args"]
    words += [f"{option}={text}" for option, text in given.items() if text]
    with borrowed(kernel.framework):
        error = as_mismatch(kernel, Failure(**failure), summary, f"opdiff.check({', '.join(words)}")
    if failure["verdict"] == "mismatch":
        raise error
    # So that a debugger can reach the frame that has raised.
    side = "subject" if failure.get("failed", True) else "reference"
    raise error from kernel.runner(side).last_error


def _check_here(kernel: Kernel, request: Request, watcher: Watcher | None = None) -> dict[str, Any]:
    with borrowed(kernel.framework):
        return _native.check_kernel(kernel, request, watcher)


def _check_apart(make_kernel: Callable[[], Kernel], request: Request, watcher: Watcher) -> Any:
    kernel = make_kernel()
    kernel.framework.after_fork()
    return _check_here(kernel, request, watcher)


def _report_of(death: Death, kernel: Kernel) -> dict[str, Any]:
    place = {"call": str(_native.Call(kernel.line)), "side": "subject", **death.place}
    verdict = {"verdict": death.verdict, "message": death.message}
    row = {
        "id": _native.row_id(place["call"], "accuracy"),
        "case": place["call"],
        "api": place["call"].partition("(")[0],
        "check": "accuracy",
        "device": kernel.framework.device,
        "stage": place.get("stage"),
        "side": place["side"],
    }
    return {"rows": [row | verdict], "failure": place | verdict}
