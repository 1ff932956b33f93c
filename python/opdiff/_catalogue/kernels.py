"""The user's own callables, which a line names `torch.own.NAME` or `paddle.own.NAME`.

Only `--kernel` or a plugin's record makes such a name, so a line still imports nothing.
"""

import functools
import importlib
import os
import sys
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

from opdiff._base.refusal import SetUpError
from opdiff._catalogue.plugins import KERNEL_ENTRY, blaming
from opdiff._records.record import RECORDS, Function, Record

NAMESPACE = "own"


def own_name(api: str) -> str:
    """NAME of `torch.own.NAME`. Empty for any other API."""
    _, namespace, name = (*api.split(".", 2), "", "")[:3]
    return name if namespace == NAMESPACE else ""


class Twin:
    """A reference that is called as the subject is: same arguments, same framework."""

    def __init__(self, function: Function) -> None:
        self.__wrapped__ = function

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.__wrapped__(*arguments, **keywords)


@dataclass(frozen=True)
class Kernel:
    name: str
    """In its module. It may have dots, as `RMSNorm.apply` has."""
    module: ModuleType
    folder: str = ""
    """What had to be on the path to import the module."""

    @property
    def head(self) -> str:
        return self.name.partition(".")[0]

    @property
    def function(self) -> Function:
        where = getattr(self.module, "__file__", None) or self.module.__name__
        try:
            found: Any = functools.reduce(getattr, self.name.split("."), self.module)
        except AttributeError:
            raise SetUpError(f"{where} has no {self.name}") from None
        if isinstance(found, type):
            hint = f"{self.name}.apply" if hasattr(found, "apply") else "an instance"
            raise SetUpError(f"{self.name} in {where} is a class; name {hint}")
        if not callable(found):
            raise SetUpError(f"{self.name} in {where} cannot be called")
        return found


def _import_file(file: str) -> tuple[ModuleType, str]:
    """Under its usual name, so that it runs once, whoever else imports it."""
    path = Path(file)
    folder, parts = path.parent, [] if path.stem == "__init__" else [path.stem]
    while folder.name and (folder / "__init__.py").exists():
        folder, parts = folder.parent, [folder.name, *parts]
    sys.path.insert(0, str(folder))
    with blaming(f"importing {file}"):
        module = importlib.import_module(".".join(parts))
    # From now on last, so that a neighbour cannot shadow a framework's module.
    sys.path.remove(str(folder))
    sys.path.append(str(folder))
    other = getattr(module, "__file__", None)
    if not other or not os.path.samefile(other, file):
        raise SetUpError(f"{file} has the name of another module, {other or module.__name__}")
    return module, str(folder)


def _find(place: str) -> Kernel:
    source, _, name = place.rpartition(":")
    if source.endswith(".py"):
        return Kernel(name, *_import_file(source))
    with blaming(f"importing {source}"):
        return Kernel(name, importlib.import_module(source))


def _in_plugins(api: str, plugins: Sequence[ModuleType]) -> Kernel:
    for module in reversed(plugins):
        if hasattr(module, (kernel := Kernel(own_name(api), module)).head):
            return kernel
    raise SetUpError(f"there is a record for {api}, but no plugin defines or imports {kernel.head}")


def load_kernels(
    entries: Sequence[str], plugins: Sequence[ModuleType], frameworks: Collection[str]
) -> dict[str, Kernel]:
    """By API. `entries` are the plugins of the settings, and `plugins` those that have run."""
    kernels: dict[str, Kernel] = {}
    for subject, reference in (m.groups() for m in map(KERNEL_ENTRY.fullmatch, entries) if m):
        kernel = _find(subject)
        twin = Twin(_find(reference).function) if reference else None
        if twin and twin.__wrapped__ == kernel.function:
            raise SetUpError(f"{kernel.name} cannot be its own reference")
        for api in (f"{root}.{NAMESPACE}.{kernel.name}" for root in frameworks):
            if api in kernels:
                raise SetUpError(f"two kernels are called {kernel.name}")
            kernels[api] = kernel
            record = RECORDS.get(api) or Record((api,), from_plugin=True)
            RECORDS[api] = replace(record, reference=twin or record.reference)
    for api in filter(own_name, RECORDS.keys() - kernels.keys()):
        kernels[api] = _in_plugins(api, plugins)
    _publish(kernels)
    return kernels


def _publish(kernels: Mapping[str, Kernel]) -> None:
    """Where `look_up` finds them."""
    heads: dict[str, dict[str, Any]] = {}
    for api, kernel in kernels.items():
        assert kernel.function is not None
        head = getattr(kernel.module, kernel.head)
        if heads.setdefault(api.partition(".")[0], {}).setdefault(kernel.head, head) is not head:
            raise SetUpError(f"two kernels are called {kernel.head}")
    for root in heads.keys() & sys.modules.keys():
        setattr(sys.modules[root], NAMESPACE, SimpleNamespace(**heads[root]))
