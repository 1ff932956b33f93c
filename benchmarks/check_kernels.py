"""What `opdiff.check` makes of wrong and right kernels, beside the usual tests.

    python benchmarks/check_kernels.py [--labels] [--verbose] [GLOB...]

Each test gets a kernel, its example and its reference. It exits with 1 unless `opdiff.check` finds
95% of the wrong kernels and rejects no right one.
"""

import argparse
import multiprocessing
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from fnmatch import fnmatch
from typing import NamedTuple

import torch
from own_kernels import in_paddle, in_triton, right, wrong_layouts, wrong_numbers, wrong_state
from own_kernels.entries import Kernel, is_float
from own_kernels.labels import doubt, observe
from torch.autograd.gradcheck import GradcheckError

import opdiff

_MODULES = (right, wrong_layouts, wrong_numbers, wrong_state, in_triton, in_paddle)
KERNELS = {kernel.name: kernel for module in _MODULES for kernel in module.KERNELS}
# As kernels' own tests choose them. The defaults of assert_close reject other orders of summation.
_TOLERANCES = {torch.float32: 1e-4, torch.float16: 1e-2, torch.bfloat16: 5e-2}


def by_opdiff(kernel: Kernel) -> None:
    opdiff.check(kernel.subject, tuple(kernel.own(kernel.arguments())), reference=kernel.reference)


def by_assert_close(kernel: Kernel) -> None:
    """The example's result and gradients."""
    count = 1 + sum(is_float(v) and v.requires_grad for v in kernel.arguments())
    actual, expected = (
        observe(kernel, function, kernel.example)[:count]
        for function in (kernel.subject, kernel.reference)
    )
    tolerance = _TOLERANCES[kernel.dtype]
    torch.testing.assert_close(actual, expected, rtol=tolerance, atol=tolerance)


def by_gradcheck(kernel: Kernel) -> None:
    if kernel.backward and kernel.double and not kernel.paddle:
        wide = [
            v.detach().double().requires_grad_() if is_float(v) else v for v in kernel.arguments()
        ]
        torch.autograd.gradcheck(kernel.subject, wide)


def by_opcheck(kernel: Kernel) -> None:
    if isinstance(kernel.subject, torch.library.CustomOpDef):
        torch.library.opcheck(kernel.subject, tuple(kernel.arguments()))


def by_label(kernel: Kernel) -> None:
    assert not (why := doubt(kernel)), why


USUAL = {"assert_close": by_assert_close, "gradcheck": by_gradcheck, "opcheck": by_opcheck}
# Anything else that a test raises is a fault of the test, and ends the benchmark.
_REJECTIONS = (AssertionError, GradcheckError)


class Result(NamedTuple):
    complaint: str
    seconds: float = 0
    crashed: bool = False


def _attempt(test: Callable[[Kernel], None], name: str) -> Result:
    start = time.process_time()
    rejections = Exception if test is by_opcheck else _REJECTIONS
    try:
        test(KERNELS[name])
    except rejections as error:
        return Result(str(error) or repr(error), time.process_time() - start)
    return Result("", time.process_time() - start)


def attempt(test: Callable[[Kernel], None], name: str) -> Result:
    """In a fork, since some of the kernels keep state or read out of bounds."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        try:
            return pool.submit(_attempt, test, name).result()
        except BrokenProcessPool:
            return Result("the process died", crashed=True)


def hold_to_labels(names: list[str]) -> bool:
    # So that no fork pays for imports.
    by_assert_close(KERNELS["tree_sum"])
    doubts = {name: why for name in names if (why := attempt(by_label, name).complaint)}
    for name, why in doubts.items():
        print(f"{name}: {why}")
    print(f"{len(names) - len(doubts)} of {len(names)} labels hold")
    return not doubts


def compare(names: list[str], verbose: bool) -> bool:
    # So that no fork pays for imports.
    by_opdiff(KERNELS["tree_sum"])
    if any(isinstance(KERNELS[name].subject, torch.library.CustomOpDef) for name in names):
        by_opcheck(KERNELS["swiglu_op_bf16"])
    tests = {"opdiff.check": by_opdiff, **USUAL}
    results: dict[str, dict[str, Result]] = {}
    for name in names:
        row = results[name] = {title: attempt(test, name) for title, test in tests.items()}
        rejecting = [title + " (died)" * r.crashed for title, r in row.items() if r.complaint]
        own = row["opdiff.check"]
        print(
            f"{name:31} {KERNELS[name].fault or 'right':45} {own.seconds:5.2f} s  "
            + (", ".join(rejecting) or "accepted by all"),
            flush=True,
        )
        if own.complaint and (verbose or not KERNELS[name].fault):
            print(own.complaint, end="\n\n")

    wrong = [name for name in names if KERNELS[name].fault]
    good = [name for name in names if name not in wrong]

    def rejected(among: list[str], *titles: str) -> int:
        return sum(any(results[name][title].complaint for title in titles) for name in among)

    print(f"\n{'':36}{f'found of {len(wrong)}':>14}{f'wrongly rejected of {len(good)}':>26}")
    for titles in (*([title] for title in tests), list(USUAL)):
        print(f"{' + '.join(titles):36}{rejected(wrong, *titles):14}{rejected(good, *titles):26}")
    if seconds := [results[name]["opdiff.check"].seconds for name in good]:
        median = statistics.median(seconds)
        print(f"\nCPU time for a right kernel: median {median:.2f} s, most {max(seconds):.2f} s")
    found = rejected(wrong, "opdiff.check")
    return found >= 0.95 * len(wrong) and not rejected(good, "opdiff.check")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("globs", nargs="*", default=["*"], metavar="GLOB", help="kernels' names")
    parser.add_argument("--labels", action="store_true", help="only hold kernels to their labels")
    parser.add_argument("--verbose", action="store_true", help="print each Mismatch")
    options = parser.parse_args()
    names = [name for name in KERNELS if any(fnmatch(name, glob) for glob in options.globs)]
    if not names:
        parser.error("no kernel has such a name")
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    return 0 if hold_to_labels(names) and (options.labels or compare(names, options.verbose)) else 1


if __name__ == "__main__":
    sys.exit(main())
