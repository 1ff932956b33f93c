"""NumPy goldens for some rows of torch_operators.csv, which on the CPU need them to pass."""

from typing import Any

import numpy as np

__spec__ = {  # type: ignore[assignment]
    "torch.add": "Add",
    "torch.maximum": "Maximum",
    "torch.exp": "Exp",
    "torch.log": "Log",
    "torch.tanh": "Tanh",
    "torch.sum": "Sum",
    "torch.cumsum": "Cumsum",
    "torch.roll": "Roll",
    "torch.tril": "Tril",
    "torch.mm": "MatrixProduct",
    "torch.nn.functional.softmax": "Softmax",
}


class Add:
    @staticmethod
    def golden(input: Any, other: Any, *, alpha: float = 1) -> Any:
        return np.asarray(input) + alpha * np.asarray(other)


class Maximum:
    golden = "numpy.maximum"


class Exp:
    golden = "numpy.exp"


class Log:
    golden = "numpy.log"


class Tanh:
    golden = "numpy.tanh"


class Sum:
    @staticmethod
    def golden(input: Any, dim: Any = None, keepdim: bool = False) -> Any:
        return input.numpy().sum(dim, keepdims=keepdim)


class Cumsum:
    @staticmethod
    def golden(input: Any, dim: int) -> Any:
        return input.numpy().cumsum(dim)


class Roll:
    @staticmethod
    def golden(input: Any, shifts: Any, dims: Any) -> Any:
        return np.roll(input.numpy(), shifts, dims)


class Tril:
    @staticmethod
    def golden(input: Any, diagonal: int) -> Any:
        return np.tril(input.numpy(), diagonal)


class MatrixProduct:
    golden = "numpy.matmul"


class Softmax:
    @staticmethod
    def golden(input: Any, dim: int) -> Any:
        powers = np.exp(input.numpy())
        return powers / powers.sum(dim, keepdims=True)
