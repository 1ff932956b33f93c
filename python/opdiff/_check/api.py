"""`opdiff.check`. docs/kernels.md explains it."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, Literal

from opdiff._check.results import Summary

Check = Literal["shapes", "layout", "values", "frozen", "stable", "gradient"]
Strictness = Literal["declined", "extreme", "bits"]


def check(
    subject: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any] | None = None,
    *,
    reference: Callable[..., Any] | None = None,
    dims: Mapping[str, str | Sequence[str | int | None]] | None = None,
    sizes: Mapping[str, int | Iterable[int]] | None = None,
    domains: Mapping[str, Any] | None = None,
    mutates: str | Collection[str] = (),
    checks: Collection[Check] | None = None,
    backward: bool = True,
    dtypes: Iterable[Any] = (),
    large: bool | int = False,
    strict: bool | Collection[Strictness] = False,
    budget: float | None = None,
    thorough: bool | None = None,
    seed: int | None = None,
    isolate: bool | None = None,
    only: str | None = None,
) -> Summary:
    """Tests `subject` on the example `args` and on variants of them, forward and backward."""
    raise NotImplementedError
