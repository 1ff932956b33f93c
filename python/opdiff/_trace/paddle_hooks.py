"""Wraps Paddle's operators: its functions, the methods of Tensor, and `_C_ops` beneath both."""

import functools
import inspect
import re
import sys
import threading
from collections.abc import Callable, Sequence
from typing import Any

from .lines import NotComputedError, UnwritableError, place_text, tensor_text
from .operators import is_operator, is_query, namespaces
from .recorder import NOT_AN_OPERATOR, Call, Dialect, Recorder
from .relay import hide_frames, relay_for

Function = Callable[..., Any]

_KERNEL_TABLES = ("paddle._C_ops", "paddle._legacy_C_ops")
_RUNS_NO_KERNEL = re.compile(r"^get_core_ops|_type$")
_VAR_TYPE_PREFIXES = (("fp8", "float8"), ("fp", "float"), ("bf", "bfloat"))


class _Thread(threading.local):
    in_operator = False


class Paddle(Dialect):
    def __init__(self, paddle: Any) -> None:
        super().__init__()
        self._paddle = paddle
        self._core = paddle.base.core
        self._dtypes = (self._core.DataType, self._core.VarDesc.VarType)
        self._places = tuple(v for k, v in vars(self._core).items() if re.fullmatch(r"\w*Place", k))

    def text(self, value: Any) -> str | None:
        if isinstance(value, self._paddle.Tensor):
            return self._tensor(value)
        if isinstance(value, self._dtypes):
            opener = "Dtype" if isinstance(value, self._core.DataType) else "VarType"
            return f"{opener}({_dtype_name(value)})"
        if isinstance(value, self._places):
            found = re.search(r"\((\w+):?(\d*)", str(value))
            assert found
            return place_text(found[1], int(found[2] or 0))
        if isinstance(value, self._paddle.pir.Value):
            raise NotComputedError
        return None

    def _tensor(self, tensor: Any) -> str:
        if tensor.is_dist():
            raise UnwritableError("a tensor is distributed")
        if not tensor.is_dense():
            raise UnwritableError("a tensor is sparse or has no data")
        shape = tensor.shape
        if not tensor._is_initialized() and 0 not in shape:
            raise UnwritableError("a tensor has no data yet")
        strides = None if 0 in shape or tensor.is_contiguous() else tensor.strides
        tracked = not tensor.stop_gradient and self._paddle.is_grad_enabled()
        return tensor_text(shape, _dtype_name(tensor.dtype), strides, tracked)

    def autocast(self, arguments: Sequence[Any]) -> str:
        state, levels = self._core._get_amp_attrs(), self._core.AmpLevel
        if state._amp_level == levels.O0:
            return ""
        return state._amp_dtype + (", O2" if state._amp_level == levels.O2 else "")


@functools.cache
def _dtype_name(dtype: Any) -> str:
    name: str = dtype.name.lower()
    for short, full in _VAR_TYPE_PREFIXES:
        if re.match(rf"{short}[\d_]", name):
            return full + name.removeprefix(short)
    return name


def _public_convolution(signature: inspect.Signature, call: Call) -> Call:
    """The layers skip `conv2d` and `conv3d`, and call what those end in."""
    bound = signature.bind(*call[1], **call[2])
    bound.apply_defaults()
    given = bound.arguments
    if given["padding_algorithm"] in ("SAME", "VALID"):
        given["padding"] = given["padding_algorithm"]
    options = ("bias", "stride", "padding", "dilation", "groups", "data_format")
    return (
        f"paddle.nn.functional.conv{len(given['weight'].shape) - 2}d",
        (given["x"], given["weight"]),
        {name: given[name] for name in options},
    )


def _public_fill(call: Call) -> Call:
    """Initialisers fill a parameter that has no data yet, so no line could describe it."""
    arguments = call[1]
    is_new = len(arguments) == 5 and not arguments[0]._is_initialized()
    return ("paddle.full", arguments[1:4], {}) if is_new else call


def _preference(home: str, name: str, function: Function) -> tuple[bool, bool, bool, int]:
    """Orders a function's names: public, its own, where it is defined, and then the shortest."""
    return (
        home in _KERNEL_TABLES,
        function.__name__.lstrip("_") != name,
        home == "paddle" or not (function.__module__ or "").startswith(home),
        len(home),
    )


class _Hooks:
    def __init__(self, paddle: Any, recorder: Recorder) -> None:
        self._paddle = paddle
        self._recorder = recorder
        self._dialect = recorder.dialects["paddle"] = Paddle(paddle)
        self._thread = _Thread()

    def wrap(
        self,
        function: Function,
        api: str,
        obstacle: str = "",
        restate: Callable[[Call], Call] | None = None,
    ) -> Function:
        thread, recorder, dialect = self._thread, self._recorder, self._dialect
        is_eager = self._paddle.in_dynamic_mode

        @functools.wraps(function)
        def traced(*args: Any, **kwargs: Any) -> Any:
            outermost = not thread.in_operator and is_eager()
            entry = None
            try:
                if outermost:
                    thread.in_operator = True
                    entry = recorder.begin(dialect, (api, args, kwargs), obstacle, restate)
                result = relay_for(sys._getframe().f_back)(function, args, kwargs)
            except BaseException as error:
                recorder.withdraw(entry, error)
                hide_frames(error)
                raise
            finally:
                if outermost:
                    thread.in_operator = False
            if result is NotImplemented:
                recorder.withdraw(entry)
            return result

        return traced

    def wrap_methods(self) -> None:
        tensor = self._paddle.Tensor
        for name, member in list(vars(tensor).items()):
            api = f"paddle.Tensor.{name}"
            if is_query(api) or not is_operator(api):
                continue
            if isinstance(member, property) and member.fget:
                setattr(tensor, name, member.getter(self.wrap(member.fget, api)))
            elif callable(member):
                setattr(tensor, name, self.wrap(member, api))

    def function_wrappers(self) -> dict[int, Function]:
        """By the id of the function that each one wraps."""
        homes = namespaces("paddle")
        del homes["paddle.Tensor"]
        homes |= {name: sys.modules[name] for name in _KERNEL_TABLES if name in sys.modules}
        members = [
            (home, name, member)
            for home in homes
            for name, member in vars(homes[home]).items()
            if inspect.isroutine(member) and not name.startswith("__")
        ]
        members.sort(key=lambda row: _preference(*row))
        wrappers: dict[int, Function] = {}
        for home, name, member in members:
            api = f"{home}.{name}"
            if id(member) in wrappers or is_query(api):
                continue
            if is_operator(api):
                restate = _public_fill if api == "paddle._C_ops.full_" else None
                wrappers[id(member)] = self.wrap(member, api, restate=restate)
            elif home in _KERNEL_TABLES and not _RUNS_NO_KERNEL.search(name):
                wrappers[id(member)] = self.wrap(member, api, NOT_AN_OPERATOR)
        if inner := getattr(self._paddle.nn.functional.conv, "_conv_nd", None):
            public = functools.partial(_public_convolution, inspect.signature(inner))
            wrappers[id(inner)] = self.wrap(inner, "paddle.nn.functional._conv_nd", restate=public)
        return wrappers


def install(paddle: Any, recorder: Recorder) -> None:
    hooks = _Hooks(paddle, recorder)
    wrappers = hooks.function_wrappers()
    hooks.wrap_methods()
    # Layers import functions by name, so each of Paddle's modules has references of its own.
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] == "paddle" and not name.startswith("paddle.base.libpaddle"):
            names = getattr(module, "__dict__", {})
            names.update({k: wrappers[id(v)] for k, v in names.items() if id(v) in wrappers})
