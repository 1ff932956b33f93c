"""TestSpec classes, each for one thing that a spec can do or do wrong."""

import itertools
import math
import os
import time
from pathlib import Path

import numpy as np
import torch

__spec__ = {
    "torch.sub": "NumpyGolden",
    "torch.cos": "WrongGolden",
    "torch.sin": "WrongShape",
    "torch.aminmax": "TooFewGoldens",
    "torch.tan": "Raises",
    "torch.tanh": "Crashes",
    "torch.sqrt": "Customised",
    "torch.sort": "ClassGolden",
    "torch.exp": "Tolerant",
    "torch.floor": "OwnCompare",
    "torch.ceil": "Described",
    "torch.sigmoid": "WrongGraph",
    "torch.sinh": "CrossChecked",
    "torch.cosh": "CrossCheckedCoarsely",
    "torch.ops.shaky.drift": "Unstable",
    "torch.ops.shaky.coarse": "OwnGolden",
    "torch.add": "Add",
    "torch.neg": "Negative",
    "torch.mul": "Multiply",
    "torch.mul.backward": "MultiplyBackward",
    "torch.mm": "MatrixProduct",
    "torch.erf": "Erf",
    "torch.atan": "SameKernel",
    "torch.asinh": "Waits",
}

_calls = itertools.count()


@torch.library.custom_op("shaky::drift", mutates_args=())
def drift(x: torch.Tensor) -> torch.Tensor:
    return x + next(_calls) % 2 * 1e-6


@torch.library.custom_op("shaky::coarse", mutates_args=())
def coarse(x: torch.Tensor) -> torch.Tensor:
    return x.clone() if x.dtype == torch.float64 else (x + 4e6) - 4e6


class OwnGolden:
    pass


class Add:
    def golden(input, other, *, alpha=1):
        return input.numpy() + alpha * other.numpy()


class Negative:
    golden = "numpy.negative"


class Multiply:
    golden = "numpy.multiply"


class MultiplyBackward:
    def golden(input, other):
        return other, input


class MatrixProduct:
    golden = "numpy.matmul"


class Erf:
    def golden(x):
        return np.vectorize(math.erf)(x.numpy())


class SameKernel:
    def golden(x):
        return x.double().arctan_()


class Waits:
    def customize_inputs(x):
        Path("waiting").touch()
        time.sleep(600)


class Unstable:
    def golden(x):
        return x


class NumpyGolden:
    def golden(input, other, *, alpha=1, **kwargs):
        assert kwargs["note"] == "for the spec"
        assert kwargs["testcase_name"] == "numpy_golden"
        return [input.numpy() - alpha * other.numpy()]


class WrongGolden:
    golden = "torch.sin"


class WrongShape:
    def golden(x):
        return torch.sin(x).flatten()


class TooFewGoldens:
    def golden(x, **kwargs):
        return x.min()


class Raises:
    def golden(x):
        raise KeyError("no golden today")


class Crashes:
    def customize_inputs(x):
        os.abort()


class Customised:
    def customize_inputs(x, input_ranges):
        x.fill_(input_ranges[0][1])

    def golden(x):
        return np.full(x.shape, 3, np.float32)


class ClassGolden:
    class golden:
        def __init__(self, dim):
            self.dim = dim

        def __call__(self, input):
            return np.sort(input.numpy(), self.dim), np.zeros(input.shape, np.int64)

    def pre_compare(values, indices, golden_values, golden_indices):
        indices[...] = 0


class Tolerant:
    tolerance = {"fp32": {"standard": "isclose", "rtol": 0.02}}  # noqa: RUF012

    def golden(x):
        return np.exp(x.numpy()) * 1.01


class OwnCompare:
    golden = "numpy.floor"

    def compare(output, golden, compare_context):
        allowed = compare_context.csv_fields["remark"] == "good"
        return {"pass": np.array_equal(output, golden) and allowed, "precision": 87.5}


class Described:
    def describe(params):
        return {"shapes": [(params["width"], 2)], "dtypes": ["float16"]}

    def golden(x):
        assert (x.shape, x.dtype) == ((5, 2), torch.float16)
        return np.ceil(x.numpy())


class WrongGraph:
    class torch_graph(torch.nn.Module):
        def forward(self, x):
            return torch.sigmoid(x) + 0.125


class CrossChecked:
    golden = "numpy.sinh"
    tolerance = {"float32": {"standard": "cross_check", "level": "L2"}}  # noqa: RUF012
    third_party = {"numpy": "numpy.sinh", "paddle": "paddle.sinh"}  # noqa: RUF012


class CrossCheckedCoarsely:
    """The subject is far from this golden, and the third party is not."""

    tolerance = {"float32": {"standard": "cross_check"}}  # noqa: RUF012

    def golden(x):
        return np.cosh(x.numpy()) * 1.001

    third_party = golden
