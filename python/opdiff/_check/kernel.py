"""A callable with its example: the catalogue and the plan of bindings/python_catalogue.cpp."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from opdiff._base.arrays import to_capsule
from opdiff._base.refusal import Refusal, explain_before_call
from opdiff._base.signatures import signature_of
from opdiff._calls.binding import bind
from opdiff._catalogue.inputs import SlotArguments
from opdiff._check.arguments import Example, leaves_of, word_for
from opdiff._check.caller import framework_of
from opdiff._check.passes import KernelRun, KernelRunner
from opdiff._native import Call
from opdiff._records.domains import Computed, Domain, Range, Recipe
from opdiff._records.record import Record

Function = Callable[..., Any]

# `ReferenceKind` in src/exec/backend.h.
_NO_REFERENCE, _SAME_FRAMEWORK, _PLUGIN = 0, 2, 4


@dataclass(frozen=True)
class _Parameter:
    name: str
    may_change: bool
    free: bool
    recipe: Recipe | None
    no_gradient: str = ""


def name_of(function: Any) -> str:
    owner = getattr(function, "__self__", None)
    if isinstance(owner, type) and getattr(function, "__name__", "") == "apply":
        return owner.__name__
    function = getattr(function, "func", None) or getattr(function, "_init_fn", function)
    name = getattr(function, "__name__", type(function).__name__)
    return "kernel" if name == "<lambda>" else name


def source_of(function: Any, otherwise: str) -> str:
    """As its caller may have spelled it."""
    name = getattr(function, "__name__", "")
    if name == "apply":
        return f"{name_of(function)}.apply"
    return name if name.isidentifier() else otherwise


def _as_domain(name: str, given: Any) -> Domain:
    if isinstance(given, Domain):
        return given
    if callable(given):
        return Computed(given)
    match given:
        case (int() | float() as low, int() | float() as high) if low <= high:
            return Range(low, high)
    raise ValueError(f"domains: {name} needs (low, high), a domain or a function, not {given!r}")


class Kernel:
    random = follows = sees_layout = sees_dtype = knows_size = False

    def __init__(
        self,
        subject: Function,
        reference: Function | None,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        domains: Mapping[str | int, Any],
        mutates: Collection[str | int],
    ) -> None:
        self.framework = framework = framework_of(leaves_of([args, kwargs]))
        self.example = example = Example(args, kwargs, framework.tensor_type)
        self.name = name_of(subject)
        self._functions = subject, reference
        self.line = example.line(f"{framework.name}.own.{word_for(self.name)}", self._spell)
        try:
            call = Call(self.line)
        except RuntimeError as error:
            raise TypeError(f"opdiff.check cannot take these arguments: {error}") from None

        # An extension's function has no signature, and its reference often has.
        signatures = [
            signature_of.__wrapped__(getattr(f, "forward", f)) for f in self._functions if f
        ]
        self._bindings = [
            binding
            for signature in [*filter(None, signatures), None]
            if not (
                binding := bind(signature, example.keywords, "T" * len(example.values))
            ).complaint
        ]
        self._binding = self._bindings[0]
        names = self._binding.names
        declared = {
            names[self.place("domains", key)]: _as_domain(str(key), d) for key, d in domains.items()
        }
        self._record = Record((self.name,), domains=declared)
        self._mutated = {(i := self.place("mutates", key)): names[i] for key in mutates}
        self.has_domain = [name in declared for name in names]
        self.parameters = [
            _Parameter(
                name, i in self._mutated, d is None or d.role == "value", d.recipe if d else None
            )
            for i, (name, d) in enumerate(zip(names, map(declared.get, names), strict=True))
        ]
        self.computes_inputs = any(domain.recipe is None for domain in declared.values())
        self.reference_kind = (
            _NO_REFERENCE
            if reference is None
            else _PLUGIN
            if framework.has_steps
            else _SAME_FRAMEWORK
        )
        self.runners: dict[str, KernelRunner] = {}
        # So that a domain's own mistake reaches the caller as it is.
        self.inputs(call, [0] * len(example.tensors), "")

    def _spell(self, tensor: Any) -> str:
        strides = self.framework.strides(tensor)
        view = f",is_contiguous=False,strides={strides}" if strides else ""
        frozen = "" if self.framework.is_differentiable(tensor) else ",stop_gradient=True"
        return (
            f'Tensor({list(tensor.shape)},"{str(tensor.dtype).rpartition(".")[2]}"{view}{frozen})'
        )

    def place(self, option: str, key: str | int) -> int:
        """Of the argument with this name or position."""
        if isinstance(key, int) and 0 <= key < len(self.example.values):
            return key
        for binding in self._bindings:
            if key in binding.names:
                return binding.names.index(key)
        given = ", ".join(self._binding.names)
        raise ValueError(f"{option}: {key!r} is not among the example's arguments ({given})")

    def example_values(self) -> list[object]:
        return [self.framework.export(x.detach()) for x in self.example.tensors]

    def rehearse(self) -> bool:
        """Whether the subject has a backward of its own. Also drops guards that it cannot bear."""
        framework, call = self.framework, Call(self.line)

        def attempt(wanted: list[bool]) -> KernelRun | None:
            copies = [framework.export(framework.clone(x.detach())) for x in self.example.tensors]
            try:
                return self.runner("subject").forward(call, copies, wanted, 1, False, None)
            except Exception as error:
                # A guard has seen a stray write, and must stay.
                if isinstance(error, Refusal):
                    raise
                return None

        floats = [spec.dtype.startswith(("float", "bfloat", "complex")) for spec in call.tensors]
        for guards in (True, False):
            framework.has_guards = guards
            try:
                run = attempt(floats) or attempt([False] * len(floats))
            except Refusal:
                return False
            if run:
                tensors = [y for y in run.leaves if isinstance(y, framework.tensor_type)]
                return any(map(framework.has_own_backward, tensors))
        return False

    def bind(self, call: Call, edition: int | None) -> "Kernel":
        return self

    def runner(self, name: str) -> KernelRunner:
        function = self._functions[not name.startswith("subject")]
        runner = KernelRunner(name, self.framework, function, self.example, self._mutated)
        return self.runners.setdefault(name, runner)

    def inputs(self, call: Call, keys: list[int], fill: str) -> list[object]:
        slots = SlotArguments(call, keys, self._record, self._binding, fill).slots
        choices = [
            slot.choice if self.has_domain[owner] and slot.size else None
            for slot, owner in zip(slots, call.owners, strict=True)
        ]
        return [c if c is None or isinstance(c, tuple) else to_capsule(c) for c in choices]

    def explain(self, error: BaseException) -> tuple[int, str]:
        if not isinstance(error, Exception):
            raise error
        return explain_before_call(error)
