"""The catalogue of a worker, which may be handed a table's rows as well as case lines."""

import ast
import pkgutil
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from opdiff._base.namespaces import MISSING, look_up
from opdiff._base.refusal import Refusal, explain
from opdiff._calls.binding import declared
from opdiff._catalogue.catalogue import Catalogue
from opdiff._catalogue.plugins import is_spec_file, plugin_files
from opdiff._compat.ttk import specs
from opdiff._compat.ttk.binding import Invalid
from opdiff._compat.ttk.row import Row
from opdiff._compat.ttk.row_plan import RowPlan
from opdiff._frameworks.loaded import Frameworks
from opdiff._frameworks.registry import FRAMEWORKS, REFERENCE, operators_for, support
from opdiff._native import Call
from opdiff._records.record import RECORDS


def _as_literal(cell: Any) -> Any:
    with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return ast.literal_eval(cell)
    return cell


class CatalogueWithRows(Catalogue):
    def __init__(self, frameworks: Frameworks, plugins: Sequence[str]) -> None:
        super().__init__(frameworks, plugins)
        self.rows = Rows(self, tuple(filter(is_spec_file, plugin_files(plugins))))

    def _admit(self, api: str) -> None:
        if not self.rows.vouches_for(api):
            super()._admit(api)


class Rows:
    """From a row to its `RowPlan`: `RowBinder` in src/checks/e2e/row_operation.h."""

    Invalid = Invalid

    def __init__(self, catalogue: Catalogue, spec_files: Sequence[str]) -> None:
        self._catalogue, self._spec_files = catalogue, spec_files
        self._current: Callable[[], RowPlan | None] = lambda: None

    def vouches_for(self, api: str) -> bool:
        """Whether the current row has a TestSpec for it, which may have loaded the operator."""
        plan = self._current()
        return plan is not None and plan.row.spec is not None and plan.row.api == api

    def explain(self, error: BaseException) -> tuple[int, str]:
        return explain(error, self._catalogue.frameworks.subjects[REFERENCE].signs)

    def _has_one_result(self, line: str) -> bool:
        record = self._catalogue.find_record(Call(line))
        return not record or not (
            record.compare or "observed" in (declared(record.reference) or {})
        )

    def _resolve(self, api: str, trusted: bool) -> tuple[Any, Any]:
        """A name from a table must be an operator, unless a TestSpec is written for it."""
        if not all(map(str.isidentifier, api.split("."))):
            raise Invalid("API_PARSE_FAIL", f"{api} is not a dotted name")
        name = operators_for(api).admit(api)
        if not trusted:
            if name is None:
                titles = (its.title for its in map(support, FRAMEWORKS) if its.runs_rows)
                complaint = f"{api} is not an operator of {' or '.join(titles)}"
                raise Invalid("API_PARSE_FAIL", complaint)
            try:
                if name not in RECORDS:
                    self._catalogue.check_name(name)
            except Refusal as refusal:
                raise Invalid("API_PARSE_FAIL", str(refusal)) from None
        function = look_up(api)
        if function is MISSING and trusted:
            with suppress(ImportError, AttributeError):
                function = pkgutil.resolve_name(api)
        if not callable(function):
            raise Invalid("API_PARSE_FAIL", f"there is no function {api}")
        original = self._catalogue.snapshot.original(api)
        return function, function if original is MISSING else original

    def _with_specs(self, facts: dict[str, Any]) -> dict[str, Any]:
        facts["options"]["spec_paths"] = facts["options"]["spec_paths"] or self._spec_files
        return facts

    def describe(self, facts: dict[str, Any]) -> tuple[Any, Any] | None:
        """The shapes and dtypes that a TestSpec makes of the row's own columns, or None."""
        paths = self._with_specs(facts)["options"]["spec_paths"]
        spec = specs.load_spec(specs.spec_place(facts["api"], paths))
        if not hasattr(spec, "describe"):
            return None
        cells = {name: _as_literal(cell) for name, cell in facts["cells"].items()}
        found = spec.describe({**facts["attributes"], **cells})
        return found["shapes"], found.get("dtypes")

    def bind(self, facts: dict[str, Any]) -> RowPlan:
        row = Row(self._with_specs(facts), self._catalogue.frameworks, self._resolve)
        plan = RowPlan(row, self._has_one_result)
        self._current = weakref.ref(plan)
        return plan
