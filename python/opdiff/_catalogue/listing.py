"""The catalogue as text, for `opdiff ops`."""

import difflib
import inspect
from collections.abc import Iterator
from inspect import Parameter, Signature

from opdiff._base.namespaces import MISSING, look_up, members
from opdiff._base.refusal import Refusal, SetUpError
from opdiff._catalogue.catalogue import Catalogue
from opdiff._catalogue.examples import example_lines
from opdiff._frameworks.paddle.c_ops import CUSTOM_OPERATOR
from opdiff._frameworks.registry import DEFAULT, REFERENCE, names_for
from opdiff._records.domains import Domain
from opdiff._records.record import RECORDS, STATEMENTS, Function, Record, full_name


def index() -> list[str]:
    return sorted(RECORDS)


def _may_call(catalogue: Catalogue, api: str) -> bool:
    try:
        catalogue.check_name(api)
    except Refusal:
        return False
    return True


def _is_public(api: str) -> bool:
    namespace, _, member = api.rpartition(".")
    exported = getattr(look_up(namespace), "__all__", None)
    return not member.startswith("_") and (not exported or member in exported)


def missing(catalogue: Catalogue) -> list[str]:
    """The installed Paddle's public operators that no record serves."""
    names = names_for(DEFAULT)
    public = (api for home in names.namespaces for api in members(home) if _is_public(api))
    return sorted(
        api
        for api in public
        if not names.entry_name(api)
        and _may_call(catalogue, api)
        and not catalogue.aliases.record(api)
    )


def describe(catalogue: Catalogue, name: str) -> list[str]:
    api = full_name(name)
    record = catalogue.aliases.find(api)
    if record is None:
        close = difflib.get_close_matches(api, RECORDS, 3, 0.85)
        hint = f"; similar: {', '.join(close)}" if close else ""
        raise SetUpError(f"{api} has no record{hint}")
    lines = [record.name]
    for label, texts in _facts(catalogue, record):
        lines += [f"  {label if i == 0 else '':<13}{text}" for i, text in enumerate(texts)]
    return lines


def _facts(catalogue: Catalogue, record: Record) -> Iterator[tuple[str, list[str]]]:
    aliases = catalogue.aliases
    custom = record.name.startswith("custom.")
    api = CUSTOM_OPERATOR if custom else record.name
    signature = aliases.resolve(api, record).signature
    if custom:
        yield "serves", [f'{api}("{name.removeprefix("custom.")}", ...)' for name in record.names]
    else:
        yield "serves", list(aliases.names_served(record)) or ["nothing that is installed"]
    yield "signature", [_plain(signature)] if signature else []
    parameters = dict.fromkeys([*(signature.parameters if signature else ()), *record.domains])
    domains = {name: record.domain(name) for name in parameters}
    yield "domains", [f"{name}: {_domain_text(d)}" for name, d in domains.items() if d]
    stated = STATEMENTS.get(record.name)
    forms = stated.legal.split("||") if stated and stated.legal else []
    yield "legal", [form.strip("; ") for form in forms]
    yield "no gradient", [f"{name}: {why}" for name, why in record.no_gradient.items()]
    yield "updates", list(record.mutates)
    if record.reference is not None:
        yield "reference", [_location(record.reference)]
    elif api.startswith(f"{REFERENCE}."):
        yield "reference", ["the same call on the CPU in float64"]
    yield "compared by", [_location(record.compare)] if record.compare else []
    if record.random:
        yield "random", [_location(record.random) if callable(record.random) else "every output"]
    if custom or look_up(api) is not MISSING or record.example is not None:
        yield "example", example_lines(record, aliases)


def _plain(signature: Signature) -> str:
    parameters = [p.replace(annotation=Parameter.empty) for p in signature.parameters.values()]
    return str(Signature(parameters))


def _domain_text(domain: Domain) -> str:
    if domain.recipe is None:
        return f"{domain.role}, chosen to fit the call"
    low, high, either_sign, whole = domain.recipe
    bounds = f"{low:g}" if low == high else f"in [{low:g}, {high:g}]"
    return f"{domain.role}, {'whole, ' * whole}{'magnitude ' * either_sign}{bounds}"


def _location(function: Function) -> str:
    function = inspect.unwrap(getattr(function, "func", function))
    code = getattr(function, "__code__", None)
    if code is not None:
        return f"{code.co_filename}:{code.co_firstlineno}"
    module = getattr(function, "__module__", None) or "torch"
    return f"{module}.{getattr(function, '__name__', function)}"
