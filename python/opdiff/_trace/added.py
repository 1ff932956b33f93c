"""What the user's plugins and kernels add to the operators. _commands/trace.py has listed it."""

import os

# Importing typing would slow every Python that the program starts.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

RECORDS: set[str] = set()
LIBRARIES: set[str] = set()
"""Of `torch.ops`."""
KERNELS: "list[dict[str, Any]]" = []


def read(folder: str) -> None:
    if not os.path.exists(path := os.path.join(folder, "added.json")):
        return
    import json

    with open(path, "rb") as file:
        added = json.load(file)
    RECORDS.update(added["records"])
    LIBRARIES.update(added["libraries"])
    KERNELS.extend(added["kernels"])


def kernels_in(module: str, file: str | None) -> list[tuple[list[str], str]]:
    """For each, its names in a line and its name there."""
    return [
        (kernel["apis"], path)
        for kernel in KERNELS
        for name, other, path in kernel["places"]
        # The program may have another installation of the module, or another name for the file.
        if name == module or (file and os.path.realpath(file) == os.path.realpath(other))
    ]


def stems() -> set[str]:
    """The last parts of those modules' names."""
    return {name.rpartition(".")[2] for kernel in KERNELS for name, _, _ in kernel["places"]}
