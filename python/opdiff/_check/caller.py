"""A framework as its user has set it up. Unlike a worker's adapter, it changes no setting."""

import importlib
import random
import sys
import warnings
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import numpy as np

from opdiff._base.refusal import Reason, Refusal
from opdiff._frameworks.framework import Framework, Operand

_ADAPTERS = {"torch": "opdiff._check.in_torch", "paddle": "opdiff._check.in_paddle"}


class CallersFramework(Framework):
    has_steps = False
    """Whether `stepwise` works."""
    has_guards = True
    """Whether `guarding` is to do anything."""
    saved_tensors_hooks: Callable[..., AbstractContextManager[None]]

    @abstractmethod
    def __init__(self, tensors: Sequence[Any]) -> None:
        """For the example's tensors. Raises TypeError for one that is not dense."""

    @abstractmethod
    def strides(self, tensor: Any) -> list[int]:
        """Empty if it is contiguous."""

    @abstractmethod
    def beside(self, other: Any, operand: Operand, needs_gradient: bool = False) -> Any:
        """The operand on the other tensor's device, with its strides."""

    @abstractmethod
    def has_own_backward(self, output: Any) -> bool:
        """Whether its graph has a node that is not the framework's."""

    @abstractmethod
    def borrowed(self) -> AbstractContextManager[None]:
        """Turns autograd on, and puts back the settings and the generators afterwards."""

    @abstractmethod
    def widened(self, dtypes: set[str]) -> AbstractContextManager[None]:
        """Has a reference stay in float64 where it names float32, or one of these."""

    def stepwise(self, name: str) -> AbstractContextManager[None]:
        """For a backend of _calls/stepwise.py."""
        raise Refusal(Reason.NO_REFERENCE, f"{self.name} cannot be watched step by step")

    def guarding(self, complaints: list[str]) -> AbstractContextManager[None]:
        """Around a pass of the subject: adds a complaint if it writes past a tensor of its own."""
        return nullcontext()

    def can_fork(self) -> bool:
        return self.device == "cpu"

    def after_fork(self) -> None:
        pass

    def has_drawn(self, seed: int) -> bool:
        """Since it was given this seed."""
        return False


def framework_of(leaves: Sequence[Any]) -> CallersFramework:
    """Imports none: a caller who has a tensor has imported its framework."""
    found = {
        name: tensors
        for name in _ADAPTERS
        if name in sys.modules
        and (tensors := [x for x in leaves if isinstance(x, sys.modules[name].Tensor)])
    }
    if len(found) != 1:
        problem = (
            "tensors of both PyTorch and Paddle" if found else "no tensor of PyTorch or Paddle"
        )
        raise TypeError(f"opdiff.check: the arguments hold {problem}")
    name, tensors = found.popitem()
    return importlib.import_module(_ADAPTERS[name]).Adapter(tensors)


@contextmanager
def borrowed(framework: CallersFramework) -> Iterator[None]:
    states = random.getstate(), np.random.get_state()
    try:
        # Edge values overflow on purpose, and a test runner may make errors of the warnings.
        with warnings.catch_warnings(), np.errstate(all="ignore"), framework.borrowed():
            warnings.simplefilter("ignore")
            yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
