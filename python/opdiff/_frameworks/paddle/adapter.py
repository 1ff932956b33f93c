import builtins
import re
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import paddle
from paddle.base import core

from opdiff._base.refusal import Reason, Refusal, Signs
from opdiff._frameworks.framework import (
    FIXED,
    Framework,
    Function,
    Graph,
    Operand,
    Pullback,
    Tensors,
)
from opdiff._frameworks.paddle import refusals, switches
from opdiff._frameworks.paddle.transforms import TRANSFORMS
from opdiff._native import Call

_NAN_CHECK = "FLAGS_check_nan_inf"
# Some releases wrap the constructor in Python, which takes longer than a small operator.
_new_tensor = paddle.Tensor.__new__
_init_tensor = getattr(paddle, "original_init", paddle.Tensor.__init__)
_VAR_TYPES = {
    "float16": "FP16",
    "bfloat16": "BF16",
    "float32": "FP32",
    "float64": "FP64",
    "float8_e4m3fn": "FP8_E4M3FN",
    "float8_e5m2": "FP8_E5M2",
}
# What a static program holds even if the call adds nothing to it.
_PLUMBING = ("pd_op.data", "pd_op.feed", "pd_op.fetch", "builtin.shadow_output")
_OUTSIDE_STATIC_GRAPHS = re.compile(
    r"Value' object has no attribute|only support(ed in)? dygraph|In static graph mode"
    r"|We only support '\w+\(\)' in dynamic graph mode|Unsupported paddle\.\w+\(\[Variable"
    # A static graph's way of saying that there is no kernel for the dtype.
    r"|kernel output args \(0\) defs"
)


class Paddle(Framework):
    name = "paddle"
    tensor_type = paddle.Tensor
    clone = staticmethod(paddle.Tensor.clone)
    reconsider = staticmethod(refusals.reconsider)
    switches = staticmethod(switches.readers)
    vital_switches = (paddle.is_grad_enabled, paddle.get_default_dtype, paddle.in_dynamic_mode)
    compiled_calls_write = False
    transforms = TRANSFORMS
    signs: Signs = (
        (
            Reason.UNSUPPORTED,
            r"\(NotFound\)[^\n]*(?i:kernel)|(?i:The data type of) .* must be .*but (received|got)"
            r"|\(Unimplemented\)|Type promotion only support|(?i:not compiled with)"
            r"|eager\.ops\.legacy' has no attribute|Currently, arch only support|only support CUDA"
            r"|NOT supported quant|not supported in CPU-only|does not have '\S+' op registered"
            r"|in Eager OpMetaInfoMap|Flag FLAGS_\w+ cannot get its value"
            r"|is not implemented on the CPU|Do not support \w+ for cpu kernel",
        ),
    )

    def __init__(self, amp: bool = False, edge_values: bool = False) -> None:
        self.amp = amp
        # Its handler would hide a crash's signal and stack from opdiff's.
        paddle.disable_signal_handler()
        paddle.set_device("cpu")
        self._place = paddle.CPUPlace()
        self._checks_nan = paddle.get_flags(_NAN_CHECK)[_NAN_CHECK] and not edge_values
        paddle.set_flags({_NAN_CHECK: self._checks_nan})

    def first_calls(self) -> Sequence[tuple[Function, int]]:
        return (paddle.add, 2), (paddle.matmul, 2), (paddle.linalg.svdvals, 1), (paddle.t, 1)

    def prepare(self, call: Call) -> None:
        if self._checks_nan:
            paddle.set_flags({_NAN_CHECK: call.is_finite})

    def wrap(self, operand: Operand, needs_gradient: bool = False) -> Any:
        if type(operand) is tuple:
            storage, shape, strides, offset = operand
            tensor = self.wrap(storage)
            tensor = paddle._C_ops.as_strided(
                tensor, shape, strides, offset * tensor.element_size()
            )
        else:
            tensor = _new_tensor(self.tensor_type)
            try:
                _init_tensor(tensor, core.from_dlpack(operand), self._place)
            except (NotImplementedError, ValueError) as error:
                message = f"Paddle cannot hold this input: {error}"
                raise Refusal(Reason.UNSUPPORTED, message) from error
        if needs_gradient:
            tensor.stop_gradient = False
        return tensor

    def _autocast(
        self, dtype: str | None = None, pure: bool = False
    ) -> AbstractContextManager[Any]:
        return paddle.amp.auto_cast(dtype=dtype or "float16", level="O2" if pure else "O1")

    def export(self, tensor: Any) -> object | None:
        if not tensor.is_dense():
            tensor = self.dense(tensor)
        if tensor._is_initialized():
            return tensor.get_tensor()._to_dlpack()
        # An empty tensor never counts as initialised.
        if 0 not in tensor.shape:
            return None
        try:
            return tensor.get_tensor()._to_dlpack()
        except (NotImplementedError, RuntimeError, ValueError):
            return None

    def dense(self, tensor: Any) -> Any:
        if not tensor.is_selected_rows():
            return tensor.to_dense() if tensor._is_initialized() else paddle.Tensor()
        # The gradient of a sparse embedding.
        rows = tensor.get_selected_rows()
        values = np.array(rows.get_tensor())
        dense = np.zeros((rows.height(), *values.shape[1:]), values.dtype)
        np.add.at(dense, rows.rows(), values)
        return paddle.to_tensor(dense, place=paddle.CPUPlace())

    def to_torch(self, tensor: Any) -> Any:
        # `opdiff.check` runs Paddle without PyTorch.
        from opdiff._frameworks.torch.capsules import from_capsule

        if tensor.is_dense() and tensor._is_initialized() and not tensor.is_contiguous():
            # PyTorch cannot take negative strides, and contiguous() may work in place.
            tensor = tensor.detach().contiguous()
        capsule = self.export(tensor)
        return None if capsule is None else from_capsule(capsule)

    def is_differentiable(self, tensor: Any) -> bool:
        return not tensor.stop_gradient

    def takes_gradient(self, tensor: Any) -> bool:
        # An argument that the call wrote to has joined the graph, but is no input of it.
        return not tensor.stop_gradient and tensor.is_leaf

    def evaluate(self, call: Callable[[list[Any]], Any], inputs: list[Any]) -> tuple[Any, Pullback]:
        return call(inputs), self.gradients

    def gradients(
        self, outputs: Tensors, inputs: Tensors, output_gradients: Tensors, keep_graph: bool = False
    ) -> Tensors:
        return paddle.grad(outputs, inputs, output_gradients, keep_graph, allow_unused=True)

    def seed(self, seed: int) -> None:
        paddle.seed(seed)

    def convert(self, kind: str, name: str) -> Any:
        if kind == "place":
            return paddle.CPUPlace() if name == "cpu" else self._place
        if kind == "memory_format":
            raise Refusal(Reason.BAD_CALL, "Paddle has no memory formats")
        if kind == "class":
            module, _, name = name.rpartition(".")
            home: Any = np if module else builtins
            name = "bool_" if module and name == "bool" else name
        elif kind == "var_type":
            home, name = core.VarDesc.VarType, _VAR_TYPES.get(name, name.upper())
        else:
            home = paddle
        if not hasattr(home, name):
            raise Refusal(Reason.UNSUPPORTED, f"there is no dtype {name} here")
        return getattr(home, name)

    def compilers(self) -> Sequence[str]:
        # Without CINN, to_static accepts its name and quietly does without it.
        return ("cinn", "static") if paddle.is_compiled_with_cinn() else ("static",)

    def compile(
        self, function: Function, compiler: str, graph: Graph = FIXED
    ) -> tuple[Function, Callable[[], bool]]:
        backend = "CINN" if compiler == "cinn" else None
        static = paddle.jit.to_static(function, full_graph=True, backend=backend)

        def built() -> bool:
            operations = static.concrete_program.main_program.global_block().ops
            return any(operation.name() not in _PLUMBING for operation in operations)

        return static, built

    def cannot_trace(self, error: Exception) -> bool:
        return bool(_OUTSIDE_STATIC_GRAPHS.search(str(error)))

    def version(self) -> str:
        return f"{paddle.__version__} ({paddle.version.commit[:10]})"
