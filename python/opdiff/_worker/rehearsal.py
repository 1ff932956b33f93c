"""The work of a process's first calls, done once in the template and not in each worker.

The frameworks load their BLAS and LAPACK, build tables and import modules only when first asked.
"""

from contextlib import suppress

import numpy as np
import torch

from opdiff._base.arrays import to_capsule
from opdiff._exact import Pass
from opdiff._frameworks.forking import succeeds_in_fork
from opdiff._frameworks.framework import Framework, Function
from opdiff._frameworks.loaded import Frameworks
from opdiff._frameworks.registry import support
from opdiff._worker.process_state import ProcessState


def rehearse(frameworks: Frameworks) -> None:
    """Before any plugin runs. Not where a call could start a driver, or autograd's threads."""
    subjects = frameworks.subjects
    if frameworks.accelerator or any(support(name).may_have_devices() for name in subjects):
        return

    def make_calls() -> None:
        for framework in subjects.values():
            for function, operands in framework.first_calls():
                _call(framework, function, [(2, 2)] * operands)
                # The first C++ exception reads the libraries' unwinding tables.
                _call(framework, function, [(2, 3), (5,)][-operands:])
        _exact_pass()
        ProcessState(frameworks).start()

    # A build in which they crash or hang must get its verdicts too.
    if succeeds_in_fork(make_calls, seconds=10):
        make_calls()


def _call(framework: Framework, function: Function, shapes: list[tuple[int, ...]]) -> None:
    try:
        inputs = [framework.wrap(to_capsule(np.ones(shape, np.float32)), True) for shape in shapes]
        result, pullback = framework.evaluate(lambda tensors: function(*tensors), inputs)
        pullback([result], inputs, [framework.wrap(framework.export(result))], False)
    except Exception as error:
        framework.explain(error)


def _exact_pass() -> None:
    exact = Pass()
    x = exact.input(to_capsule(np.ones(2)), torch.float32, True)
    with suppress(Exception), exact:
        torch.exp(x * x).sum()
