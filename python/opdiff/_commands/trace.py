"""For `opdiff trace`: lists what plugins and kernels add, as _trace/added.py reads it.

The traced program cannot find that out: it may lack opdiff, and a plugin may patch its framework.
"""

import inspect
import json
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from opdiff._base.refusal import SetUpError
from opdiff._frameworks.loaded import load_subjects
from opdiff._frameworks.registry import FRAMEWORKS, installed
from opdiff._frameworks.torch.names import torch_libraries

if TYPE_CHECKING:
    from opdiff._catalogue.kernels import Kernel


def _names_of(function: Any, module: ModuleType) -> Iterator[str]:
    owner = getattr(function, "__self__", None) if inspect.isroutine(function) else None
    for name, value in list(vars(module).items()):
        if type(value) is type(function) and (value is function or (owner and value == function)):
            yield name
        elif owner is not None and value is owner:
            yield f"{name}.{function.__name__}"


def _places(kernel: "Kernel") -> list[tuple[str, str, str]]:
    """Wherever a program may get it from: the module, its file, and the name there."""
    found, function = {(kernel.module, kernel.name)}, kernel.function
    for name, module in list(sys.modules.items()):
        if type(module) is ModuleType and name.partition(".")[0] not in (*FRAMEWORKS, "opdiff"):
            found |= {(module, path) for path in _names_of(function, module)}
    return sorted(
        (module.__name__ if module.__spec__ else Path(file).stem, file, path)
        for module, path in found
        if (file := vars(module).get("__file__"))
    )


def main(arguments: list[str]) -> int:
    output, settings = arguments[0], json.loads(arguments[1])
    warnings.simplefilter("ignore")
    try:
        subjects = load_subjects(installed())
        # Only now is PyTorch known to be there.
        from opdiff._catalogue.catalogue import Catalogue
        from opdiff._records.record import RECORDS

        before = torch_libraries()
        catalogue = Catalogue(subjects, settings["plugins"])
    except SetUpError as error:
        print(f"opdiff: {error}", file=sys.stderr)
        return 2
    apis: dict[Kernel, list[str]] = {}
    for api, kernel in catalogue.kernels.items():
        apis.setdefault(kernel, []).append(api)
    added = {
        "records": [name for name, record in RECORDS.items() if record.from_plugin],
        "libraries": sorted(torch_libraries() - before),
        "kernels": [{"apis": names, "places": _places(kernel)} for kernel, names in apis.items()],
    }
    Path(output).write_text(json.dumps(added))
    return 0
