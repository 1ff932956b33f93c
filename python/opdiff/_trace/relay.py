"""Makes a call on the program's behalf, so that warnings and tracebacks read as without a trace."""

from collections.abc import Callable
from functools import lru_cache
from types import CodeType, FrameType, FunctionType
from typing import Any

_NAME = "<opdiff trace>"
_RELAY = (lambda function, args, kwargs: function(*args, **kwargs)).__code__


@lru_cache(maxsize=4096)
def _placed_at(file: str, line: int) -> CodeType:
    return _RELAY.replace(co_filename=file, co_firstlineno=line, co_name=_NAME)


def relay_for(caller: FrameType | None) -> Callable[..., Any]:
    """Takes a function, args and kwargs. Its frame has the caller's file, line and module."""
    if caller is None:
        return FunctionType(_RELAY, {})
    code = _placed_at(caller.f_code.co_filename, caller.f_lineno or 1)
    return FunctionType(code, caller.f_globals)


def hide_frames(error: BaseException) -> None:
    """Drops the handling frame and its relay from the traceback, ahead of a bare `raise`."""
    rest = error.__traceback__ and error.__traceback__.tb_next
    error.__traceback__ = rest.tb_next if rest and rest.tb_frame.f_code.co_name == _NAME else rest
