"""The operators that an element-wise call applies, for `formula_from` in src/ulp/formula.h."""

import json
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from opdiff._base.arrays import from_capsule
from opdiff._native import ExactVariable

Adapt = Callable[[Any], ExactVariable | bytes]


class Trace:
    """Each step has a number for every element of the operands, or one number for all."""

    def __init__(self, operands: Sequence[ExactVariable]) -> None:
        self._shape, _, _, self._dtype, _ = operands[0].layout()
        self._steps: list[dict[str, Any]] = []
        self._is_whole = True
        # By id, and with the variable, which keeps the id in use.
        self._places: dict[int, tuple[ExactVariable, int]] = {}
        for operand in operands:
            self._append("operand", [], operand)

    def give_up(self) -> None:
        """The call has done something that steps cannot show."""
        self._is_whole = False

    def _append(self, name: str, arguments: list[Any], result: ExactVariable) -> None:
        shape, _, _, dtype, _ = result.layout()
        # A constant with an axis would take part in promotion.
        self._is_whole &= shape in (self._shape, []) or (shape == [1] and dtype == self._dtype)
        self._places[id(result)] = result, len(self._steps)
        self._steps.append({"name": name, "arguments": arguments, "dtype": dtype})

    def add_constant(self, variable: ExactVariable) -> None:
        if math.prod(variable.layout()[0]) != 1:
            return self.give_up()
        number = from_capsule(variable.read()).item()
        return self._append("constant", [self._plain(number)], variable)

    def _plain(self, value: Any) -> Any:
        if isinstance(value, int | float) and (isinstance(value, float) or abs(value) <= 2**53):
            return {"number": float(value).hex()}
        return value if value is None or isinstance(value, str) else {}

    def _argument(self, value: Any, adapt: Adapt) -> Any:
        if not isinstance(value, torch.Tensor):
            return self._plain(value)
        known = self._places.get(id(adapt(value)))
        return {"step": known[1]} if known else {}

    def add(
        self, name: str, arguments: list[Any], result: Any, targets: list[Any], adapt: Adapt
    ) -> None:
        # Without gradients, a step's derivative is not its formula's.
        if type(result) is not ExactVariable or not torch.is_grad_enabled():
            return self.give_up()
        name = name if name.endswith("__") else name.removesuffix("_")
        self._append(name, [self._argument(value, adapt) for value in arguments], result)
        for target in map(adapt, targets):
            assert isinstance(target, ExactVariable)
            self._is_whole &= target.layout()[3] == result.layout()[3]
            for key, (variable, _) in self._places.items():
                if variable.aliases(target):
                    self._places[key] = variable, len(self._steps) - 1
        return None

    def as_json(self, result: ExactVariable) -> str:
        if not self._is_whole or id(result) not in self._places:
            return "null"
        return json.dumps({"steps": self._steps, "result": self._places[id(result)][1]})
