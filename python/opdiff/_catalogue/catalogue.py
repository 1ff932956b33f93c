"""From a call to its `Plan`: `Catalogue` in src/exec/backend.h."""

import difflib
import importlib
import pkgutil
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cache
from itertools import filterfalse

from opdiff import _ops
from opdiff._base.namespaces import MISSING, Snapshot, look_up, members, namespace_of
from opdiff._base.refusal import Reason, Refusal, explain_before_call
from opdiff._calls.binding import declared
from opdiff._catalogue.aliases import Aliases
from opdiff._catalogue.kernels import load_kernels, own_name
from opdiff._catalogue.plan import Plan
from opdiff._catalogue.plugins import is_spec_file, plugin_files, run_plugin
from opdiff._frameworks.loaded import Frameworks
from opdiff._frameworks.paddle.c_ops import CUSTOM_OPERATOR
from opdiff._frameworks.registry import FRAMEWORKS, full_api, names_for, require, support
from opdiff._native import Call
from opdiff._records.record import RECORDS, Record, records_as_of


def load_records() -> None:
    for module in pkgutil.iter_modules(_ops.__path__):
        importlib.import_module(f"{_ops.__name__}.{module.name}")


class Catalogue:
    def __init__(self, frameworks: Frameworks, plugins: Sequence[str] = ()) -> None:
        self.frameworks = frameworks
        load_records()
        every = [support(name).names for name in frameworks.subjects]
        self.snapshot = snapshot = Snapshot(
            {*(home for names in every for home in names.namespaces), *map(namespace_of, RECORDS)},
            lambda api, current: names_for(api).unpatched(api, current),
        )
        with ExitStack() as stack:
            for names in every if plugins else ():
                stack.enter_context(names.loading_plugins())
            modules = list(map(run_plugin, filterfalse(is_spec_file, plugin_files(plugins))))
            self.kernels = load_kernels(plugins, modules, frameworks.subjects)
        self.aliases = Aliases(snapshot)
        self._aliases_as_of = cache(lambda edition: Aliases(snapshot, records_as_of(edition)))

    def check_name(self, api: str) -> None:
        names_for(api).check(api, self.snapshot)

    def find_record(self, call: Call, aliases: Aliases | None = None) -> Record | None:
        aliases = aliases or self.aliases
        if call.api == CUSTOM_OPERATOR and call.kinds.startswith("s"):
            name = call.values([None] * len(call.tensors), lambda _, name: name)[0]
            return aliases.records.get(f"custom.{name}")
        return aliases.serving(call.api, call.keywords, call.kinds)

    def _admit(self, api: str) -> None:
        """Raises for a name that has no record and is no operator of this build."""
        if name := own_name(api):
            raise Refusal(Reason.UNKNOWN_NAME, f"no --kernel or --plugin has named {name}")
        try:
            self.check_name(api)
        except Refusal as refusal:
            absent = refusal.reason == Reason.UNSUPPORTED
            reason = Reason.UNKNOWN_NAME if absent else Reason.BAD_NAME
            raise Refusal(reason, f"{refusal}{_suggestion(api)}") from None

    def bind(self, call: Call, edition: int | None = None) -> Plan:
        """With the records of an earlier `edition`, or else today's."""
        root = call.api.partition(".")[0]
        if root not in self.frameworks.subjects:
            if (api := full_api(call.api)) != call.api:
                raise Refusal(Reason.BAD_NAME, f"a case line spells {call.api} as {api}")
            if root in FRAMEWORKS:
                require(root)
            titles = " or ".join(support(name).title for name in FRAMEWORKS)
            complaint = f"{call.api} is not an operator of {titles}"
            raise Refusal(Reason.BAD_NAME, complaint + _suggestion(call.api))
        aliases = self.aliases if edition is None else self._aliases_as_of(edition)
        record = self.find_record(call, aliases)
        if record is None:
            self._admit(call.api)
        alias = aliases.resolve(call.api, record)
        self_made = record and record.invoke and "function" not in (declared(record.invoke) or {})
        if alias.function is None and not self_made:
            raise Refusal(Reason.UNSUPPORTED, f"this build of {root} has no {call.api}")
        return Plan(call, alias, self.frameworks)

    def explain(self, error: BaseException) -> tuple[int, str]:
        return explain_before_call(error)


@cache
def _suggestion(api: str) -> str:
    namespace = namespace_of(api)
    # Names share their long beginnings, so within a namespace only the last parts can tell.
    if namespace in names_for(api).namespaces:
        if look_up(api) is not MISSING:
            return ""
        known = {name.rpartition(".")[2]: name for name in members(namespace)}
        close = difflib.get_close_matches(api.rpartition(".")[2], known, 1, 0.8)
        close = [known[member] for member in close]
    else:
        close = difflib.get_close_matches(api, RECORDS, 1, 0.9)
    return f"; did you mean {close[0]}?" if close else ""
