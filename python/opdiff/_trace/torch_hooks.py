"""Sees PyTorch's calls through a TorchFunctionMode.

Wrapping would break TorchScript and tensor subclasses, which know functions by their identity.
"""

import functools
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from types import FrameType
from typing import Any

from . import added
from .lines import NotComputedError, UnwritableError, place_text, tensor_text
from .operators import is_operator, is_query, namespaces
from .recorder import NOT_AN_OPERATOR, Dialect, Recorder
from .relay import hide_frames, relay_for

Function = Callable[..., Any]

# Where a function has several names, it is written with the first of these homes.
_PREFERRED_HOMES = ("torch.nn.functional", "torch")
_COMPUTED_ATTRIBUTES = {
    **{name: f"torch.Tensor.{name}" for name in ("T", "mT", "H", "mH")},
    **{name: f"torch.{name}" for name in ("real", "imag")},
}
_BOOKKEEPING_LIBRARIES = ("profiler", "prim")


class Torch(Dialect):
    def __init__(self, torch: Any) -> None:
        super().__init__()
        self._torch = torch
        self._usual = (torch.strided, torch.preserve_format)

    def text(self, value: Any) -> str | None:
        torch = self._torch
        if isinstance(value, torch.Tensor):
            return self._tensor(value)
        if isinstance(value, torch.dtype):
            return f"Dtype({_dtype_name(value)})"
        if isinstance(value, torch.memory_format):
            return f"MemoryFormat({str(value).removeprefix('torch.')})"
        if isinstance(value, torch.device | str) and str(value) == "meta":
            raise NotComputedError
        if isinstance(value, torch.device):
            return place_text(value.type, value.index)
        if isinstance(value, torch.SymInt | torch.SymFloat | torch.SymBool):
            raise NotComputedError
        return None

    def _tensor(self, tensor: Any) -> str:
        torch, kind = self._torch, type(tensor)
        if tensor.is_meta or kind.__module__.startswith("torch._subclasses"):
            raise NotComputedError
        if kind.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
            raise UnwritableError(f"a tensor is a {kind.__name__}")
        if tensor.layout is not torch.strided or tensor.is_nested or tensor.is_quantized:
            raise UnwritableError("a tensor is sparse, nested or quantised")
        strides = None if tensor.is_contiguous() else tensor.stride()
        tracked = tensor.requires_grad and torch.is_grad_enabled()
        return tensor_text(tensor.shape, _dtype_name(tensor.dtype), strides, tracked)

    def autocast(self, arguments: Sequence[Any]) -> str:
        torch = self._torch
        if not torch._C._is_any_autocast_enabled():
            return ""
        # Each kind of device has an autocast of its own, which acts only on its tensors.
        for argument in arguments:
            for item in argument if isinstance(argument, list | tuple) else [argument]:
                kind = item.device.type if isinstance(item, torch.Tensor) else None
                if (
                    kind
                    and torch.amp.is_autocast_available(kind)
                    and torch.is_autocast_enabled(kind)
                ):
                    return _dtype_name(torch.get_autocast_dtype(kind))
        return ""

    def essential(self, keywords: Mapping[str, Any]) -> dict[str, Any]:
        """Without the options that a line cannot say and that do not change what is computed."""
        return {
            name: value
            for name, value in keywords.items()
            if name != "generator" and not any(value is usual for usual in self._usual)
        }


@functools.cache
def _dtype_name(dtype: Any) -> str:
    return str(dtype).removeprefix("torch.")


class _Names:
    def __init__(self, torch: Any) -> None:
        self._torch = torch
        homes = namespaces("torch")
        self._apis: dict[int, list[str]] = {}
        # Holding the functions keeps their ids from being used again.
        self._functions = []
        for home in dict.fromkeys((*_PREFERRED_HOMES, *homes)):
            owners = getattr(homes[home], "__mro__", [homes[home]])
            for name, member in (item for owner in owners for item in vars(owner).items()):
                if callable(member):
                    self._functions.append(member)
                    self._apis.setdefault(id(member), []).append(f"{home}.{name}")
        self._known: dict[int, tuple[str, str] | None] = {}

    def of(self, function: Any) -> tuple[str, str] | None:
        """Its name in a line, and any obstacle to calling it. None if it computes nothing."""
        if id(function) in self._known:
            return self._known[id(function)]
        name = getattr(function, "__name__", "")
        if name in ("__get__", "__set__", "__delete__"):
            attribute = getattr(function.__self__, "__name__", "") if name == "__get__" else ""
            api = _COMPUTED_ATTRIBUTES.get(attribute)
            return (api, "") if api else None
        operators = self._torch._ops
        if isinstance(function, operators.OpOverload | operators.OpOverloadPacket):
            self._functions.append(function)
            found = self._library_operator(f"torch.ops.{function}")
        elif id(function) in self._apis:
            apis = sorted(self._apis[id(function)], key=lambda api: not api.endswith(f".{name}"))
            usable = [api for api in apis if is_operator(api) and not is_query(api)]
            found = (usable[0], "") if usable else None
        else:
            return self._private_function(function, name)
        self._known[id(function)] = found
        return found

    def _library_operator(self, api: str) -> tuple[str, str] | None:
        if api.split(".")[2] in _BOOKKEEPING_LIBRARIES:
            return None
        # A plugin's record usually names all of an operator's overloads at once.
        if api not in added.RECORDS and (packet := ".".join(api.split(".")[:4])) in added.RECORDS:
            return packet, ""
        known = api.split(".")[2] in added.LIBRARIES or is_operator(api)
        return api, "" if known else NOT_AN_OPERATOR

    def _private_function(self, function: Any, name: str) -> tuple[str, str] | None:
        home = getattr(function, "__module__", None) or "torch"
        if home.startswith("torch.distributed"):
            return f"{home}.{name}", "it talks to other processes"
        if name.isidentifier() and not is_query(name) and is_operator(f"torch.ops.aten.{name}"):
            return f"{home}.{name}", "it has no public name"
        return None


def _caller(handler: FrameType) -> FrameType | None:
    """A function written in Python reaches the mode through `handle_torch_function`."""
    frame = handler.f_back
    if frame and frame.f_code.co_name == "handle_torch_function":
        return frame.f_back and frame.f_back.f_back
    return frame


def make_mode(torch: Any, recorder: Recorder) -> Any:
    dialect, names = Torch(torch), _Names(torch)
    recorder.dialects["torch"] = dialect
    is_compiling = torch.compiler.is_dynamo_compiling
    redispatch = getattr(torch.overrides, "redispatch_function", None)
    backward_passes = (torch.Tensor.backward, torch.autograd.backward, torch.autograd.grad)

    def begin(function: Function, args: Sequence[Any], kwargs: Mapping[str, Any]) -> str | None:
        # Neither a subclass nor another mode should see the tracer's questions.
        with torch._C.DisableTorchFunction():
            found = names.of(function)
            # Without arguments, a library's operator only answers a question, such as its version.
            if found is None or (found[0].startswith("torch.ops.") and not args and not kwargs):
                return None
            return recorder.begin(dialect, (found[0], args, dialect.essential(kwargs)), found[1])

    class Tracer(torch.overrides.TorchFunctionMode):
        def __torch_function__(
            self, func: Function, types: Any, args: Sequence[Any] = (), kwargs: Any = None
        ) -> Any:
            kwargs = kwargs or {}
            if is_compiling():
                return func(*args, **kwargs)
            entry = begin(func, args, kwargs)
            try:
                # A mode is off while it handles a call, but hooks and custom backward functions
                # are the program's own code.
                if (
                    entry is None
                    and redispatch
                    and func in backward_passes
                    and set(types) <= {torch.Tensor}
                    and not torch._C._len_torch_function_stack()
                ):
                    with self:
                        return redispatch(func, types, args, kwargs)
                result = relay_for(_caller(sys._getframe()))(func, args, kwargs)
            except BaseException as error:
                recorder.withdraw(entry, error)
                hide_frames(error)
                raise
            if result is NotImplemented:
                recorder.withdraw(entry)
            return result

    _keep_from_compiler(torch, Tracer.__torch_function__)
    return Tracer()


def _keep_from_compiler(torch: Any, function: Function) -> None:
    """Between the graphs of a compiled function, torch.compile would start on the tracer."""
    frames = torch._C._dynamo.eval_frame
    if hasattr(frames, "set_code_exec_strategy"):
        skip = frames._FrameAction.SKIP
        frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(skip, skip))
    else:
        frames.skip_code(function.__code__)


def _keep_fast_paths(torch: Any, mode: Any) -> None:
    """Transformer layers give up their fused kernels under any mode, which changes results."""
    original = torch.overrides.has_torch_function
    plain = (torch.Tensor, torch.nn.Parameter)

    def has_torch_function(arguments: Any) -> bool:
        if torch.compiler.is_dynamo_compiling():
            # The compiler cannot follow the pop below, and would count the tracer's mode.
            special = [type(v) not in plain and hasattr(v, "__torch_function__") for v in arguments]
            return any(special) or torch._C._len_torch_function_stack() > 1
        if torch.overrides._get_current_function_mode_stack() != [mode]:
            return original(arguments)
        with torch.overrides._pop_mode_temporarily():
            return original(arguments)

    if script_builtins := sys.modules.get("torch.jit._builtins"):
        script_builtins._register_builtin(has_torch_function, "aten::has_torch_function")
    torch.overrides.has_torch_function = has_torch_function


def _follow_threads(mode: Any) -> None:
    """Each thread has its own stack of modes."""
    thread: Any = threading.Thread
    bootstrap = thread._bootstrap_inner

    def traced_bootstrap(self: threading.Thread) -> None:
        with mode:
            bootstrap(self)

    thread._bootstrap_inner = traced_bootstrap


def install(torch: Any, recorder: Recorder) -> None:
    mode = make_mode(torch, recorder)
    _keep_fast_paths(torch, mode)
    _follow_threads(mode)
    mode.__enter__()
