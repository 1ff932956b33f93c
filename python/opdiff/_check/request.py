"""A caller's options, checked: `KernelOptions` in src/kernel/request.h."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from opdiff._check.kernel import Kernel

Dims = Mapping[Any, str | Sequence[str | int | None]]
Sizes = Mapping[str, int | Iterable[int]]

_MOST_SIZES = 1 << 16


@dataclass(frozen=True)
class Request:
    settings: str
    checks: list[str]
    strict: list[str]
    dtypes: list[str]
    large: int
    budget: float
    slowdown: float
    thorough: bool
    only: str
    axis_names: list[list[str]]
    sizes: dict[str, list[int]]


def chosen(option: str, given: Collection[str] | bool, known: Sequence[str]) -> list[str]:
    if isinstance(given, bool):
        return list(known) * given
    names = [given] if isinstance(given, str) else list(given)
    for name in names:
        if name not in known:
            raise ValueError(f"{option}: there is no {name!r}; choose among {', '.join(known)}")
    return names


def name_axes(
    kernel: Kernel, dims: Dims, sizes: Sizes
) -> tuple[list[list[str]], dict[str, list[int]]]:
    """Each axis's name, and the sizes by name. A pinned axis has its extent for a name."""
    by_argument = kernel.example.tensors_by_argument
    names = [[[""] * x.ndim for x in tensors] for tensors in by_argument]
    extents: dict[str, int] = {}
    choices: dict[str, list[int]] = {}
    for key, given in dims.items():
        place = kernel.place("dims", key)
        axes = given.split() if isinstance(given, str) else given
        if not by_argument[place]:
            raise ValueError(f"dims: {key} holds no tensor")
        for tensor, own in zip(by_argument[place], names[place], strict=True):
            if len(axes) != tensor.ndim:
                raise ValueError(
                    f"dims: {key} has the shape {list(tensor.shape)}, not {len(axes)} axes"
                )
            for axis, (entry, extent) in enumerate(zip(axes, tensor.shape, strict=True)):
                if entry in (None, "_"):
                    continue
                own[axis] = name = str(entry)
                if name.isdigit():
                    extents[name], choices[name] = int(name), []
                if extents.setdefault(name, extent) != extent:
                    raise ValueError(
                        f"dims: axis {axis} of {key} is {extent}, but {name} is {extents[name]}"
                    )
    for name, some in sizes.items():
        if name not in extents:
            raise ValueError(f"sizes: dims names no axis {name!r}")
        listed = [some] if isinstance(some, int) else list(islice(some, _MOST_SIZES + 1))
        if not 0 < len(listed) <= _MOST_SIZES or not all(
            type(n) is int and 0 <= n < 2**40 for n in listed
        ):
            raise ValueError(
                f"sizes: {name} needs 1 to {_MOST_SIZES:,} whole numbers, from 0 to 2^40"
            )
        choices[name] = sorted({*listed})
    return [own for some in names for own in some], choices
