"""Wraps the user's own callables, once their module has run."""

import functools
import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from types import ModuleType
from typing import Any

from .recorder import Recorder
from .relay import hide_frames, relay_for

Function = Callable[..., Any]

_WRAPPERS: dict[int, Function] = {}


def _tensor_modules(values: Sequence[Any]) -> set[str]:
    items = [item for v in values for item in (v if isinstance(v, list | tuple) else [v])]
    return {kind.__module__.partition(".")[0] for item in items for kind in type(item).__mro__}


def _begin(
    recorder: Recorder, apis: Sequence[str], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> str | None:
    """As a call of the framework whose tensors it gets."""
    used = _tensor_modules([*args, *kwargs.values()])
    roots = {api.partition(".")[0]: api for api in apis}
    for root in sorted(roots.keys() & recorder.dialects.keys(), key=lambda r: (r not in used, r)):
        return recorder.begin(recorder.dialects[root], (roots[root], args, kwargs))
    return None


def _traced(
    recorder: Recorder, apis: Sequence[str], bind: Callable[[Any], Function], only: Any = None
) -> Function:
    """With `only`, a method that is traced for that receiver. `bind` gives what is to be called."""

    def traced(*args: Any, **kwargs: Any) -> Any:
        receiver, args = (None, args) if only is None else (args[0], args[1:])
        torch = sys.modules.get("torch")
        if receiver is not only or (torch and torch.compiler.is_dynamo_compiling()):
            return bind(receiver)(*args, **kwargs)
        entry, was_inside = _begin(recorder, apis, args, kwargs), recorder.thread.in_kernel
        recorder.thread.in_kernel = True
        try:
            return relay_for(sys._getframe().f_back)(bind(receiver), args, kwargs)
        except BaseException as error:
            recorder.withdraw(entry, error)
            hide_frames(error)
            raise
        finally:
            recorder.thread.in_kernel = was_inside

    _WRAPPERS[id(traced)] = traced
    return traced


def install(module: ModuleType, path: str, apis: Sequence[str], recorder: Recorder) -> None:
    *owners, name = path.split(".")
    try:
        owner = functools.reduce(getattr, owners, module)
        found = getattr(owner, name)
    except AttributeError:
        # Another module of that name.
        return
    if id(getattr(found, "__func__", found)) in _WRAPPERS:
        return
    if isinstance(owner, type):
        # A subclass inherits the wrapper, and must still get its own method.
        original = inspect.getattr_static(owner, name)
        method = _traced(recorder, apis, lambda kind: original.__get__(None, kind), owner)
        setattr(owner, name, classmethod(functools.wraps(found)(method)))
    elif inspect.isfunction(call := inspect.getattr_static(type(found), "__call__", None)):
        # A layer or a custom operator has to stay the object that it is.
        type(found).__call__ = _traced(recorder, apis, call.__get__, found)
    else:
        setattr(owner, name, functools.wraps(found)(_traced(recorder, apis, lambda _: found)))
