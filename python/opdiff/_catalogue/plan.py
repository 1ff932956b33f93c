"""A call's form, bound to its record: `Operation` in src/exec/backend.h."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property, partial
from typing import Any

import torch

from opdiff._base.dtypes import as_dtype
from opdiff._base.refusal import Reason, Refusal, explain_before_call
from opdiff._calls import bodies
from opdiff._calls.binding import Binding, bind, declared, make_caller
from opdiff._calls.compiled import CompiledRunner, OpenGraphRunner, choose_compiler
from opdiff._calls.derivatives import DerivativeRunner
from opdiff._calls.device_reference import DeviceReference
from opdiff._calls.exact import ElementsRunner, ExactRunner
from opdiff._calls.forms import Form, FormRunner
from opdiff._calls.runners import (
    Body,
    Procedure,
    RandomnessDetectingRunner,
    ReferenceRunner,
    Runner,
)
from opdiff._calls.stepwise import StepwiseRunner
from opdiff._catalogue.aliases import Alias
from opdiff._catalogue.forms import Arguments
from opdiff._catalogue.inputs import OutOfRange, SlotArguments, choose_inputs, find_out_of_range
from opdiff._catalogue.kernels import Twin, own_name
from opdiff._frameworks.framework import FailedCall, Framework
from opdiff._frameworks.loaded import Frameworks
from opdiff._frameworks.registry import names_for, support
from opdiff._native import Call
from opdiff._records.domains import Recipe
from opdiff._records.record import Function, Record
from opdiff._records.results import Kind, flatten

_WITH_TENSORS = "TL"
_DEVICE_PARAMETERS = ("device", "place")


class ReferenceKind(IntEnum):
    """As in src/exec/backend.h."""

    NONE = 0
    SUBJECTS_FUNCTION = 1
    SAME_FRAMEWORK = 2
    OTHER_FRAMEWORK = 3
    PLUGIN = 4


@dataclass(frozen=True)
class Parameter:
    name: str
    may_change: bool
    no_gradient: str
    free: bool
    recipe: Recipe | None


def _dtype_argument(own_names: Mapping[str, str], value: Any) -> Any:
    # `sum` also takes `keepdim` in this place.
    return value if isinstance(value, bool) else as_dtype(value, own_names)


def _every_tensor(result: Any) -> dict[str, Any]:
    leaves: list[Any] = []
    flatten(result, leaves)
    tensors = [leaf for leaf in leaves if torch.is_tensor(leaf)]
    return {"output" if len(tensors) == 1 else f"output {i}": t for i, t in enumerate(tensors)}


class _SubjectRunner(Runner):
    """Lets the framework read its exception in the light of the call."""

    alias: Alias
    binding: Binding

    def explain(self, error: BaseException) -> tuple[int, str]:
        answer = super().explain(error)
        if self.last_call is None:
            return answer
        alias, binding = self.alias, self.binding
        names = alias.record.names if alias.record else ()
        failed = FailedCall(self.last_call, alias.function, names, binding.names, binding.get)
        return self.framework.reconsider(*answer, failed)


class Plan:
    def __init__(self, call: Call, alias: Alias, frameworks: Frameworks) -> None:
        self.api = call.api
        self.alias = alias
        self._frameworks = frameworks
        self._root = call.api.partition(".")[0]
        record = alias.record or Record((call.api,))
        self.name = record.name
        self.kinds = call.kinds
        self.keywords = call.keywords
        if alias.is_method and self.keywords:
            self.keywords[0] = ""
        self.binding = bind(alias.signature, self.keywords, self.kinds)
        self.record = record = self._as_it_applies(record, call)

        self.random = bool(record.random)
        self.sees_layout = record.sees_layout
        self.follows = "observed" in (declared(record.reference) or {})
        names_subject = record.reference is None or record.reference is alias.function
        self._is_own_reference = self._root == "torch" and names_subject
        self.reference_kind = self._reference_kind()
        self.sees_dtype = record.sees_dtype
        self.procedure = procedure = self._procedure(frameworks.references[self._root])
        domains = [record.domain(name) for name in self.binding.names]
        self.parameters = [
            Parameter(
                name,
                i in procedure.changing,
                record.why_no_gradient(name),
                d is None or d.role == "value",
                d.recipe if d else None,
            )
            for i, (name, d) in enumerate(zip(self.binding.names, domains, strict=True))
        ]
        self.computes_inputs = any(
            domain is not None and domain.recipe is None and kind in _WITH_TENSORS
            for domain, kind in zip(domains, self.kinds, strict=True)
        )
        self.knows_size = record.output_elements is not None

    def _reference_kind(self) -> ReferenceKind:
        # A patched function has the one that it replaced for an independent reference.
        if self._is_own_reference and self.alias.unpatched is None:
            return ReferenceKind.SUBJECTS_FUNCTION
        if self._is_own_reference:
            return ReferenceKind.SAME_FRAMEWORK
        if self.record.reference is None:
            return ReferenceKind.NONE
        if self.record.from_plugin:
            return ReferenceKind.PLUGIN
        return (
            ReferenceKind.SAME_FRAMEWORK if self._root == "torch" else ReferenceKind.OTHER_FRAMEWORK
        )

    def _as_it_applies(self, record: Record, call: Call) -> Record:
        """Without `random` or `invoke`, where this form of call does not meet their condition."""

        def fails(condition: Function | None) -> bool:
            if condition is None or self.binding.complaint:
                return False
            values = call.values([True] * len(call.tensors), lambda _, name: name)
            return not make_caller(condition, self.binding, {})(values, {})

        record = replace(record, random=False) if fails(record.random_if) else record
        return replace(record, invoke=None) if fails(record.invoke_if) else record

    def runner(self, name: str) -> Runner:
        """See `Operation::backend`."""
        frameworks, root = self._frameworks, self._root
        if name.startswith("exact"):
            reference = frameworks.references[root]
            body = self._reference_body(reference)
            if self._is_own_reference and own_name(self.api):
                body = bodies.refusing(Reason.NO_REFERENCE, "a kernel's formula would meet itself")
            own = (self.alias.unpatched or self.alias.function) if self._is_own_reference else None
            kind = ElementsRunner if name == "exact_elements" else ExactRunner
            patch = None if self.alias.unpatched is None else self.alias.function
            return kind(name, reference, body, self.procedure, self.follows, own, patch)
        if name.startswith("stepwise"):
            reference = frameworks.references[root]
            return StepwiseRunner(name, reference, self._reference_body(reference), self.procedure)
        if name in ("reference", "host_reference"):
            is_twin = isinstance(self.record.reference, Twin) and root != "torch"
            reference = (frameworks.hosts if is_twin else frameworks.references)[root]
            body = self._reference_body(reference)
            if self._is_own_reference:
                return RandomnessDetectingRunner(name, reference, body, self.procedure)
            on_cpu = ReferenceRunner(name, reference, body, self.procedure)
            device = (
                frameworks.device_references.get(root)
                if name == "reference" and not is_twin
                else None
            )
            # What the subject chose is handed to the reference on the CPU.
            return (
                on_cpu if device is None or self.follows else DeviceReference(device, body, on_cpu)
            )
        if root in frameworks.without_device:
            kind = frameworks.settings["device"]
            raise Refusal(Reason.UNSUPPORTED, f"this build of {root} cannot use {kind}")
        framework = (frameworks.hosts if name == "host" else frameworks.subjects)[root]
        if name in ("compiled", "dynamic"):
            return self._compiled_runner(framework, name)
        if name.startswith("form:"):
            form = next(form for form in self.forms if form.name == name.split(":")[2])
            converters = self._string_converters(framework)
            return FormRunner(name, framework, self.procedure, form, converters)
        body = self.subject_body(framework)
        if name in ("tangents", "gradients"):
            return DerivativeRunner(name, framework, body, self.procedure)
        if not any(kind in _WITH_TENSORS for kind in self.kinds):
            body = framework.creating_here(body)
        if self._is_own_reference and not self.random:
            return RandomnessDetectingRunner(name, framework, body, self.procedure)
        runner = _SubjectRunner(name, framework, body, self.procedure)
        runner.alias, runner.binding = self.alias, self.binding
        return runner

    @cached_property
    def forms(self) -> list[Form]:
        alias, procedure = self.alias, self.procedure
        if self.record.invoke is not None or alias.siblings is None:
            return []
        parameters = list(alias.signature.parameters) if alias.signature else []
        line = Arguments(
            self.keywords, self.binding.names, self.kinds, parameters, procedure.receiver
        )
        forms = alias.siblings.forms(line, self._frameworks.hosts[self._root].transforms)
        # What the line's call leaves in such an argument is compared too.
        return [form for form in forms if form.writes or not (alias.in_place and procedure.updated)]

    def _compiled_runner(self, framework: Framework, name: str) -> Runner:
        compiler = choose_compiler(framework, self._frameworks.settings["compiler"])
        if self.record.invoke is not None or self.alias.function is None:
            raise Refusal(Reason.NOT_APPLICABLE, "the record makes this call in a way of its own")
        callee = self.api.rpartition(".")[2] if self.alias.is_method else self.alias.function
        converters = self._string_converters(framework)
        kind = OpenGraphRunner if name == "dynamic" else CompiledRunner
        return kind(compiler, framework, self.procedure, callee, self.keywords, converters)

    def _converters(self) -> dict[str, Function]:
        """How the record's functions want some arguments: plain numbers, PyTorch's dtypes."""
        own_names = support(self._root).dtype_names
        converters: dict[str, Function] = {"dtype": partial(_dtype_argument, own_names)}
        for name in self.binding.sources:
            domain = self.record.domain(name)
            if domain is not None and domain.role in ("axis", "size", "scalar"):
                converters[name] = domain.simplify
        return converters

    def _receiver(self) -> int | None:
        names, kinds = self.binding.names, self.kinds
        given = {name: index for index, name in enumerate(names) if kinds[index] in "TLy"}
        if "out" in given:
            return given["out"]
        if not names or not (self.alias.in_place or "inplace" in given):
            return None
        # `where_(condition, x, y)` updates x, `addmm_(input, x, y)` does not, and nothing updates
        # its indices.
        sources, domain = self.binding.sources, self.record.domain
        data = (n for n in self.binding.required if getattr(domain(n), "role", "") != "index")
        leading = next(data, "")
        first = sources.get("x" if "x" in sources and leading != "input" else leading, 0)
        return first if isinstance(first, int) else None

    def _is_set(self, name: str) -> bool:
        source = self.binding.sources.get(name)
        return isinstance(source, int) and self.kinds[source] not in "-n"

    def _procedure(self, reference: Framework) -> Procedure:
        record, binding = self.record, self.binding
        receiver = self._receiver()
        entries = (entry.partition(" if ") for entry in record.mutates)
        mutated = [name for name, _, switch in entries if not switch or self._is_set(switch)]
        # Without a record, nothing says which arguments such a call may update.
        may_write = self.alias.in_place or names_for(self.api).may_write_anywhere(self.api)
        unknown = self.alias.record is None and may_write
        functions = {
            Kind.TENSOR: record.compare,
            Kind.DRAWS: _every_tensor if record.random is True else record.random,
        }
        changing = [
            index
            for index, name in enumerate(binding.names)
            if index == receiver
            or name in mutated
            or (unknown and self.kinds[index] in _WITH_TENSORS)
        ]
        return Procedure(
            seeded=self.random or self.alias.record is None or self._is_own_reference,
            changing=changing,
            # Other calls update state, such as an embedding's norms, behind the graph's back.
            overwritten=[i for i in changing if i == receiver or unknown or self.alias.in_place],
            receiver=receiver,
            resizes=receiver is not None and binding.names[receiver] == "out",
            updated={name: partial(binding.get, name) for name in mutated},
            views=[
                (kind, make_caller(function, binding, self._converters(), ("result",)))
                for kind, function in functions.items()
                if callable(function)
            ],
            host=reference,
        )

    def subject_body(self, framework: Framework, function: Function | None = None) -> Body:
        function = function or self.alias.function
        if self.record.invoke is not None:
            return bodies.through_hook(self.record.invoke, function, self.keywords, self.binding)
        assert function is not None
        return bodies.as_written(function, self.keywords, self._string_converters(framework))

    def _string_converters(self, framework: Framework) -> dict[int, Function]:
        converters: dict[int, Function] = {}
        for index, name in enumerate(self.binding.names):
            if self.kinds[index] != "s":
                continue
            if name in _DEVICE_PARAMETERS or self.name.endswith(".Tensor.to"):
                converters[index] = framework.device_for
            elif name == "dtype" and framework.dtype_for:
                converters[index] = framework.dtype_for
        return converters

    def _reference_body(self, framework: Framework) -> Body:
        if self._is_own_reference:
            return self.subject_body(framework, self.alias.unpatched)
        if self.record.reference is None:
            return bodies.refusing(Reason.NO_REFERENCE, f"{self.name} has no reference")
        if isinstance(self.record.reference, Twin):
            if framework.name != self._root:
                return bodies.refusing(Reason.NO_REFERENCE, "the reference is not in PyTorch")
            converters = self._string_converters(framework)
            return bodies.as_written(self.record.reference, self.keywords, converters)
        if self.binding.complaint:
            return bodies.refusing(Reason.RAISED, self.binding.complaint)
        return bodies.by_reference(self.record.reference, self.binding, self._converters())

    def arguments(self, call: Call, keys: list[int], fill: str = "") -> SlotArguments:
        return SlotArguments(call, keys, self.record, self.binding, fill)

    def inputs(self, call: Call, keys: list[int], fill: str = "") -> list[object]:
        return choose_inputs(self.arguments(call, keys, fill))

    def out_of_range(self, call: Call, keys: list[int]) -> list[OutOfRange]:
        return list(find_out_of_range(self.arguments(call, keys)))

    def output_elements(self, call: Call) -> float | None:
        assert self.record.output_elements is not None
        try:
            arguments = self.arguments(call, [0] * len(call.tensors))
            return abs(float(arguments.estimate(self.record.output_elements)))
        except Exception:
            # A hint only, and the frameworks explain a bad call better.
            return None

    def explain(self, error: BaseException) -> tuple[int, str]:
        return explain_before_call(error)
