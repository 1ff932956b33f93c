"""The catalogue's entries: all that is known of an operator, declared with `op`."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from typing import Any

from opdiff._frameworks.registry import DEFAULT, FRAMEWORKS
from opdiff._records.domains import Axis, Computed, Domain, Size

Function = Callable[..., Any]

# Unless a record says otherwise.
_USUAL_DOMAINS: Mapping[str, Domain] = {"axis": Axis(), "shape": Size()}
_USUAL_WITHOUT_GRADIENT = {"out": "it receives the result"}


@dataclass(frozen=True)
class Record:
    names: tuple[str, ...]
    reference: Function | None = None
    domains: Mapping[str, Domain] = field(default_factory=dict)
    no_gradient: Mapping[str, str] = field(default_factory=dict)
    mutates: tuple[str, ...] = ()
    compare: Function | None = None
    random: bool | Function = False
    invoke: Function | None = None
    output_elements: Function | None = None
    signature: Function | None = None
    example: str | None = None
    sees_layout: bool = False
    sees_dtype: bool = False
    random_if: Function | None = None
    invoke_if: Function | None = None
    formerly: Mapping[int, Mapping[str, Any] | None] = field(default_factory=dict)
    """By edition: the fields and domains that were otherwise up to it, or None for no record."""
    legal: str | None = None
    from_plugin: bool = False

    @property
    def name(self) -> str:
        return self.names[0]

    def domain(self, parameter: str) -> Domain | None:
        return self.domains.get(parameter) or _USUAL_DOMAINS.get(parameter)

    def why_no_gradient(self, parameter: str) -> str:
        domain = self.domain(parameter)
        if domain is not None and domain.role != "value":
            return f"it is {'an' if domain.role in ('index', 'axis') else 'a'} {domain.role}"
        return self.no_gradient.get(parameter) or _USUAL_WITHOUT_GRADIENT.get(parameter, "")

    def as_of(self, edition: int) -> "Record | None":
        """What the record was in an earlier edition, or None if there was none."""
        record = self
        for last in sorted(self.formerly, reverse=True):
            if last < edition:
                break
            if (changes := self.formerly[last]) is None:
                return None
            own = {f.name: changes[f.name] for f in fields(self) if f.name in changes}
            domains = {**record.domains, **{k: v for k, v in changes.items() if k not in own}}
            record = replace(record, **{"domains": _as_domains(domains), **own})
        return record


def _as_domains(given: Mapping[str, Domain | Function | None]) -> dict[str, Domain]:
    return {name: d if isinstance(d, Domain) else Computed(d) for name, d in given.items() if d}


RECORDS: dict[str, Record] = {}
"""By each of their full names. A later record replaces an earlier one."""


STATEMENTS: dict[str, Record] = {}
"""By name: what is legal to call, in a record that has nothing else. A run never looks here."""


def records_as_of(edition: int) -> dict[str, Record]:
    """`RECORDS` as a recording of that edition was made with them."""
    former = {id(record): record.as_of(edition) for record in RECORDS.values()}
    return {name: old for name, record in RECORDS.items() if (old := former[id(record)])}


@contextmanager
def declared_by_plugin() -> Iterator[None]:
    before = dict(RECORDS)
    yield
    new = {name: record for name, record in RECORDS.items() if before.get(name) is not record}
    marked = {id(record): replace(record, from_plugin=True) for record in new.values()}
    RECORDS.update({name: marked[id(record)] for name, record in new.items()})


def full_name(name: str) -> str:
    """`F.relu` stands for `paddle.nn.functional.relu`, `abs` for `paddle.abs`."""
    name = re.sub(r"(^|\.)F\.", r"\1nn.functional.", name)
    root, dot, _ = name.partition(".")
    return name if dot and (root in FRAMEWORKS or root == "custom") else f"{DEFAULT}.{name}"


def op(
    names: str,
    reference: Function | None = None,
    /,
    *,
    no_gradient: Mapping[str, str] | None = None,
    mutates: Sequence[str] = (),
    compare: Function | None = None,
    random: bool | Function = False,
    invoke: Function | None = None,
    output_elements: Function | None = None,
    signature: Function | None = None,
    example: str | None = None,
    sees_layout: bool = False,
    sees_dtype: bool = False,
    random_if: Function | None = None,
    invoke_if: Function | None = None,
    formerly: Mapping[int, Mapping[str, Any] | None] | None = None,
    legal: str | None = None,
    **domains: Domain | Function,
) -> None:
    """Adds a record for the space-separated `names`, or replaces theirs: docs/operators.md."""
    for parameter, domain in domains.items():
        if not isinstance(domain, Domain) and not callable(domain):
            raise TypeError(f"op({names!r}): {parameter}= must be a domain or a function")
    record = Record(
        tuple(full_name(name) for name in names.split()),
        reference,
        _as_domains(domains),
        no_gradient or {},
        tuple(mutates.split() if isinstance(mutates, str) else mutates),
        compare,
        random,
        invoke,
        output_elements,
        signature,
        example,
        sees_layout,
        sees_dtype,
        random_if,
        invoke_if,
        formerly or {},
    )
    RECORDS.update(dict.fromkeys(record.names, record))
    if legal is not None:
        STATEMENTS.update(dict.fromkeys(record.names, Record(record.names, legal=legal)))


def legal(names: str, statement: str = "") -> None:
    """Says which calls of the space-separated `names` are legal: docs/operators.md."""
    for name in map(full_name, names.split()):
        STATEMENTS[name] = Record((name,), legal=statement)
