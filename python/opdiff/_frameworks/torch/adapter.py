import importlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

import torch

from opdiff._base.dtypes import as_dtype, is_widened, widen
from opdiff._base.refusal import Reason, Refusal
from opdiff._frameworks.framework import (
    FIXED,
    Framework,
    Function,
    Graph,
    Operand,
    Pullback,
    Tensors,
)
from opdiff._frameworks.torch import capsules, switches
from opdiff._frameworks.torch.transforms import TRANSFORMS

from_capsule, to_capsule = capsules.from_capsule, capsules.to_capsule

_run_backward = torch.autograd.Variable._execution_engine.run_backward

_PYTHON_CLASSES = {"int": int, "bool": bool, "float": float, "complex": complex}


def on_host(operand: Operand) -> Any:
    if type(operand) is tuple:
        return from_capsule(operand[0]).as_strided(*operand[1:]).detach()
    return from_capsule(operand)


def warm_up() -> None:
    """Imports what the first backward would, for the workers to inherit.

    With any vendor's card in sight, a backward starts autograd's threads, and no fork can run one.
    """
    for name in (
        "fx.experimental.symbolic_shapes",
        "nested._internal.nested_tensor",
        "utils._device",
    ):
        importlib.import_module(f"torch.{name}")


def try_backward() -> None:
    x = torch.ones(1, requires_grad=True)
    torch.autograd.grad([x * 2], [x], [torch.ones(1)])


def _compiler(name: str, device: str, profiled: bool) -> Any:
    if device.startswith("npu") and not name:
        try:
            return importlib.import_module("torchair").get_npu_backend()
        except ImportError:
            raise Refusal(Reason.UNSUPPORTED, "graph legs on an NPU need torchair") from None
    if profiled and name in ("", "inductor"):
        # Otherwise the profiler does not see the loops that it writes.
        return torch._TorchCompileInductorWrapper(None, {"cpp.enable_kernel_profile": True}, None)
    return torch._dynamo.lookup_backend(name or "inductor")


class Torch(Framework):
    name = "torch"
    tensor_type = torch.Tensor
    clone = staticmethod(torch.Tensor.clone)
    transforms = TRANSFORMS
    dtype_for = staticmethod(as_dtype)
    switches = staticmethod(switches.readers)
    vital_switches = (torch.is_grad_enabled, torch.get_default_dtype)
    signs = (
        (Reason.NO_DERIVATIVE, r"derivative for \S+.* is not implemented"),
        (
            Reason.UNSUPPORTED,
            r"not implemented for '\w+'|Could not run '.*' with arguments from the"
            r"|not compiled with \w+ enabled|unsafe to autocast"
            r"|Unsupported dtype|Low precision dtypes not supported|handles only integral"
            # Ascend's, then Intel's and Cambricon's.
            r"|not implemented for DT_\w+|is not currently supported on the NPU backend"
            r"|not in libopapi\.so|set_deterministic_level currently only supports"
            r"|not currently implemented for the \w+ device|Required aspect \w+ is not supported",
        ),
    )

    def __init__(self, amp: bool = False) -> None:
        self.amp = amp

    def wrap(self, operand: Operand, needs_gradient: bool = False) -> Any:
        tensor = on_host(operand) if type(operand) is tuple else from_capsule(operand)
        return tensor.requires_grad_() if needs_gradient else tensor

    def first_calls(self) -> Sequence[tuple[Function, int]]:
        return (torch.add, 2), (torch.matmul, 2), (torch.linalg.svdvals, 1), (torch.exp, 1)

    def _autocast(
        self, dtype: str | None = None, pure: bool = False
    ) -> AbstractContextManager[Any]:
        return torch.autocast(self.device.partition(":")[0], dtype and getattr(torch, dtype))

    def export(self, tensor: Any) -> object:
        if tensor.layout is not torch.strided or tensor.is_conj() or tensor.is_neg():
            tensor = self.to_torch(tensor)
        # The gradient of a step function is a stand-in for zeros, with no memory.
        return to_capsule(tensor.clone() if tensor._is_zerotensor() else tensor)

    def to_torch(self, tensor: Any) -> Any:
        return tensor.detach().to_dense().resolve_conj().resolve_neg()

    def is_differentiable(self, tensor: Any) -> bool:
        return tensor.requires_grad

    def takes_gradient(self, tensor: Any) -> bool:
        # An argument that the call wrote to has joined the graph, but is no input of it.
        return tensor.requires_grad and tensor.is_leaf

    def evaluate(self, call: Callable[[list[Any]], Any], inputs: list[Any]) -> tuple[Any, Pullback]:
        return call(inputs), self.gradients

    def gradients(
        self, outputs: Tensors, inputs: Tensors, output_gradients: Tensors, keep_graph: bool = False
    ) -> Tensors:
        return torch.autograd.grad(outputs, inputs, output_gradients, keep_graph, allow_unused=True)

    def seed(self, seed: int) -> None:
        # torch.manual_seed also visits every kind of accelerator, at a hundred times the cost.
        torch.default_generator.manual_seed(seed)

    def random_state(self) -> Any:
        return torch.default_generator.get_state()

    def convert(self, kind: str, name: str) -> Any:
        if kind == "place":
            return torch.device(self.device if name != "cpu" else name)
        if kind == "class":
            return _PYTHON_CLASSES.get(name) or as_dtype(name)
        if kind == "memory_format":
            return getattr(torch, name)
        dtype = getattr(torch, name)
        return widen(dtype) if is_widened() else dtype

    def compilers(self) -> Sequence[str]:
        return ("inductor", "aot_eager")

    def compile(
        self, function: Function, compiler: str, graph: Graph = FIXED
    ) -> tuple[Function, Callable[[], bool]]:
        # Otherwise its caches grow with every case, and a function that it has compiled a few
        # times is run eagerly.
        torch.compiler.reset()
        compile_module = _compiler(compiler, self.device, graph.profiled)
        modules = []

        def backend(module: Any, examples: Any) -> Any:
            modules.append(module)
            return compile_module(module, examples)

        compiled = torch.compile(
            function, backend=backend, fullgraph=graph.whole, dynamic=graph.dynamic
        )
        return compiled, lambda: bool(modules)

    def cannot_trace(self, error: Exception) -> bool:
        return isinstance(error, torch._dynamo.exc.Unsupported | torch._dynamo.exc.UserError)

    def version(self) -> str:
        return torch.__version__


class TorchAsReference(Torch):
    """PyTorch as the reference of another framework's call, whose dtypes go by NumPy's names."""

    dtype_names: Mapping[str, str] = {}
    """That framework's own."""

    def convert(self, kind: str, name: str) -> Any:
        if kind in ("place", "memory_format"):
            return super().convert(kind, name)
        return as_dtype(name, self.dtype_names)

    def gradients(
        self, outputs: Tensors, inputs: Tensors, output_gradients: Tensors, keep_graph: bool = False
    ) -> Tensors:
        # torch.autograd.grad spends as long on its arguments as the engine does on a small graph.
        given = tuple(output_gradients)
        return _run_backward(tuple(outputs), given, keep_graph, False, tuple(inputs), True, False)

    def reading(self, dtype_names: Mapping[str, str]) -> "TorchAsReference":
        self.dtype_names = dtype_names
        return self
