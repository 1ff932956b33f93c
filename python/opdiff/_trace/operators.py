"""Which names are operators. The answer is that of `opdiff run`, from the same source file."""

import builtins
import re
import sys
from functools import cache
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from . import added

# These resolve, but only read a tensor's description or work on Python values.
_QUERIES = re.compile(
    r"dim|ndimension|numel|nelement|__len__|size|stride|element_size|(dense|sparse)_dim|nnz"
    r"|is_(?!in$)\w+|result_type|can_cast|promote_types|broadcast_shapes?|requires_grad_"
    r"|retain_grad|storage_offset|output_nr|_version|check_shape|calculate_gain"
)
_LOADERS = re.compile(r"(paddle|torch)\.(to_tensor|tensor|as_tensor|asarray|Tensor\.new_tensor)")


def _import(name: str, *rest: Any) -> Any:
    if name.startswith("opdiff."):
        return _borrow(name.removeprefix("opdiff."))
    return builtins.__import__(name, *rest)


@cache
def _borrow(name: str) -> Any:
    """A private copy of one of opdiff's modules, which does not import opdiff."""
    module = ModuleType(f"{__package__}.{name}")
    vars(module)["__builtins__"] = {**vars(builtins), "__import__": _import}
    sys.modules[module.__name__] = module
    path = Path(__file__).parents[1] / f"{name.replace('.', '/')}.py"
    SourceFileLoader(module.__name__, str(path)).exec_module(module)
    return module


def _names(framework: str) -> Any:
    return _borrow(f"_frameworks.{framework}.names").NAMES


def namespaces(framework: str) -> dict[str, Any]:
    """The modules and classes that hold the framework's operators, by name."""
    names = _names(framework).namespaces
    look_up, missing = _borrow("_base.namespaces").look_up, _borrow("_base.namespaces").MISSING
    found = {name: look_up(name) for name in names}
    return {name: home for name, home in found.items() if home is not missing}


def is_operator(api: str) -> bool:
    if api in added.RECORDS:
        return True
    names = _names(api.partition(".")[0])
    try:
        names.check(api, _borrow("_base.namespaces").Snapshot((), names.unpatched))
    except _borrow("_base.refusal").Refusal:
        return False
    return True


def is_query(api: str) -> bool:
    return bool(_QUERIES.fullmatch(api.rpartition(".")[2]))


@cache
def loads_data(api: str) -> bool:
    """Whether its argument is the data itself, which would give a line for every sample."""
    return bool(_LOADERS.fullmatch(api))
