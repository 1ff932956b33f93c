"""The calls that never reach ATen whole, and so are caught above it."""

import inspect
import os
from collections.abc import Callable, Sequence
from typing import Any

import torch

from opdiff._exact.dispatch import Dispatcher
from opdiff._exact.lists import over_lists
from opdiff._exact.subscripts import get_item, set_item
from opdiff._exact.tensor import ExactTensor, rebind
from opdiff._exact.unserved import Unserved
from opdiff._native import exact_operator, exact_operator_names

Handler = Callable[..., Any]

# These do their arithmetic in Python. Run as they are, they would only agree with themselves.
_COMPUTED_IN_PYTHON = (
    "tanhshrink softsign softmin normalize lp_pool1d lp_pool2d lp_pool3d local_response_norm "
    "gaussian_nll_loss triplet_margin_with_distance_loss multi_head_attention_forward"
)


def _refusal(name: str, reason: str) -> Handler:
    def refuse(*_: Any, **__: Any) -> Any:
        raise Unserved(name, reason)

    return refuse


def _function(name: str) -> Any:
    return getattr(torch.nn.functional, name, None) or getattr(torch.functional, name, None)


def _functional(name: str) -> Handler:
    row = f"functional.{name}"
    operator = exact_operator(row)
    if operator is None:
        return _refusal(row, "there is no definition")
    signature = inspect.signature(_function(name))
    # linear_cross_entropy's `options` say how to save memory, and not what the result is.
    parameters = [p for p in signature.parameters.values() if p.name != "options"]

    def handle(dispatcher: Dispatcher, /, *args: Any, **kwargs: Any) -> Any:
        given = signature.bind(*args, **kwargs).arguments
        values = [given.get(p.name, p.default) for p in parameters]
        for value, parameter in list(zip(values, parameters, strict=True))[operator.arity :]:
            if isinstance(value, torch.Tensor) or value != parameter.default:
                raise Unserved(row, f"the definition does not take `{parameter.name}`")
        with torch._C._DisableTorchDispatch():
            result = dispatcher.apply(row, operator, values[: operator.arity])
        return tuple(result) if type(result) is list else result

    return handle


def _plain(dispatcher: Dispatcher, tensor: Any) -> Any:
    exact = dispatcher.adopt(tensor)
    dispatcher.cut |= exact.requires_grad
    if dispatcher.trace:
        dispatcher.trace.give_up()
    with torch._C._DisableTorchDispatch():
        return torch._C._from_dlpack(exact.variable.read())


def _on_values(method: Callable[..., Any]) -> Handler:
    """For a method that reads a tensor's memory."""

    def handle(dispatcher: Dispatcher, tensor: Any, /, *args: Any, **kwargs: Any) -> Any:
        plain = _plain(dispatcher, tensor)
        with torch._C._DisableTorchDispatch():
            return method(plain, *args, **kwargs)

    return handle


def _from_lists(factory: Callable[..., Any]) -> Handler:
    """For a function that reads the memory of tensors inside a list, as `torch.tensor` does."""

    def handle(dispatcher: Dispatcher, /, *args: Any, **kwargs: Any) -> Any:
        def readable(item: Any) -> Any:
            if type(item) is ExactTensor:
                plain = _plain(dispatcher, item)
                with torch._C._DisableTorchDispatch():
                    return plain.to(item.dtype)
            return [readable(i) for i in item] if type(item) in (list, tuple) else item

        return factory(*(a if type(a) is ExactTensor else readable(a) for a in args), **kwargs)

    return handle


def _set_data(dispatcher: Dispatcher, tensor: Any, data: Any) -> None:
    if dispatcher.adopt(tensor) is not tensor or tensor.requires_grad:
        raise Unserved("Tensor.data", "the tensor's data cannot be replaced")
    rebind(tensor, data.detach())


def _handlers() -> dict[Any, Handler]:
    tensor = torch.Tensor
    rows = [name.partition(".") for name in exact_operator_names()]
    names = {name for module, _, name in rows if module == "functional"}
    names.update(_COMPUTED_IN_PYTHON.split())
    autograd = (torch.autograd.grad, torch.autograd.backward, tensor.backward, tensor.register_hook)
    memory = [tensor.data_ptr, tensor.untyped_storage, tensor.__dlpack__, tensor.apply_]
    memory += [tensor.map_, tensor.map2_, tensor.share_memory_]
    return {
        # An earlier PyTorch lacks some.
        **{_function(name): _functional(name) for name in names if _function(name)},
        **{f: _on_values(f) for f in (tensor.tolist, tensor.numpy, tensor.__array__)},
        **{f: _from_lists(f) for f in (torch.tensor, torch.as_tensor, tensor.new_tensor)},
        **{f: _refusal(f.__name__, "it needs PyTorch's autograd") for f in autograd},
        **{f: _refusal(f.__name__, "it needs the tensor's memory") for f in memory},
        tensor.__getitem__: lambda _, x, key: get_item(x, key),
        tensor.__setitem__: lambda _, x, key, value: set_item(x, key, value),
        tensor.__rtruediv__: lambda _, x, other: torch.ops.aten.div.Tensor(other, x),
        tensor.data.__set__: _set_data,
    }


_HANDLERS = _handlers()
_TORCH = os.path.join(os.path.dirname(torch.__file__), "")


def _is_foreign(function: Any) -> bool:
    return inspect.isfunction(function) and not function.__code__.co_filename.startswith(_TORCH)


class Functions:
    """A function mode. `patch` is what a plugin has put in the subject's place, if anything."""

    def __init__(self, dispatcher: Dispatcher, patch: object) -> None:
        self._dispatcher = dispatcher
        self._patch = patch

    def __torch_function__(
        self, function: Any, _: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        # PyTorch finds a method or an ATen operator by its name, and so hands over a patch.
        if function is self._patch or _is_foreign(function):
            raise Unserved("", "it is a plugin's code, and would meet itself")
        handler = _HANDLERS.get(function)
        if handler is None:
            return (over_lists(function) or function)(*args, **(kwargs or {}))
        return handler(self._dispatcher, *args, **(kwargs or {}))
