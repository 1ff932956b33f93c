"""From a call to its `Plan`: `Catalogue` in src/check/backend.h."""

import importlib
import pkgutil
from collections.abc import Sequence

import torch

from opdiff import _ops
from opdiff._aliases import CUSTOM_OPERATOR, Aliases
from opdiff._allowlist import NAMESPACES, Allowlist, torch_libraries
from opdiff._binding import declared
from opdiff._frameworks import Frameworks
from opdiff._namespaces import Snapshot, namespace_of
from opdiff._native import Call
from opdiff._plan import Plan
from opdiff._plugins import run_plugin
from opdiff._records import RECORDS, Record
from opdiff._refusal import Reason, Refusal, explain_before_call
from opdiff._ttk.rows import Rows
from opdiff._ttk.specs import is_spec_file


def load_records() -> None:
    for module in pkgutil.iter_modules(_ops.__path__):
        importlib.import_module(f"{_ops.__name__}.{module.name}")


class Catalogue:
    def __init__(self, frameworks: Frameworks, plugins: Sequence[str] = ()) -> None:
        self.frameworks = frameworks
        load_records()
        snapshot = Snapshot({*NAMESPACES, *map(namespace_of, RECORDS)})
        libraries = torch_libraries() if plugins else set()
        if plugins:
            # This table of signatures is made once, and must be keyed by the unpatched functions.
            torch.overrides.get_testing_overrides()
        # A TestSpec file runs only when a row needs it.
        spec_files = list(filter(is_spec_file, plugins))
        for path in plugins:
            if path not in spec_files:
                run_plugin(path)
        self.allowlist = Allowlist(snapshot, torch_libraries() - libraries if plugins else set())
        self.aliases = Aliases(snapshot)
        self.rows = Rows(frameworks, snapshot, self._allow, spec_files)

    def _allow(self, api: str) -> None:
        if api not in RECORDS:
            self.allowlist.check(api)

    def find_record(self, call: Call) -> Record | None:
        if call.api == CUSTOM_OPERATOR and call.kinds.startswith("s"):
            name = call.values([None] * len(call.tensors), lambda _, name: name)[0]
            return RECORDS.get(f"custom.{name}")
        return self.aliases.serving(call.api, call.keywords, call.kinds)

    def bind(self, call: Call, edition: int | None = None) -> Plan:
        root = call.api.partition(".")[0]
        if root not in self.frameworks.subjects:
            raise Refusal(Reason.BAD_CALL, f"{call.api} is not an operator of Paddle or PyTorch")
        record = self.find_record(call)
        if record is None and not self.rows.vouches_for(call.api):
            self.allowlist.check(call.api)
        alias = self.aliases.resolve(call.api, record)
        self_made = record and record.invoke and "function" not in (declared(record.invoke) or {})
        if alias.function is None and not self_made:
            raise Refusal(Reason.UNSUPPORTED, f"this build of {root} has no {call.api}")
        return Plan(call, alias, self.frameworks)

    def explain(self, error: BaseException) -> tuple[int, str]:
        return explain_before_call(error)
