"""Asks a plugin's reference which calls beside its example it takes, for the generator."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch

from opdiff._calls.binding import bind, make_caller
from opdiff._catalogue.aliases import Aliases
from opdiff._native import Call
from opdiff._records.record import Function, Record
from opdiff._records.results import flatten

Shape = Sequence[int]


class _Probe:
    def __init__(self, reference: Function, call: Call, signature: Any) -> None:
        self._reference, self._call = reference, call
        self._binding = bind(signature, call.keywords, call.kinds)
        self._values = call.values([None] * len(call.tensors), lambda _, name: name)
        self.shapes = [tuple(spec.shape) for spec in call.tensors]

    def flags(self) -> dict[str, bool]:
        names = {**self._binding.defaults, **self._binding.sources}
        values = {name: self._binding.get(name, self._values) for name in names}
        return {name: value for name, value in values.items() if isinstance(value, bool)}

    def outputs(
        self, shapes: Sequence[Shape], roll: int = 0, changed: Mapping[str, bool] | None = None
    ) -> list[Any] | None:
        """None if the reference refuses. Integers are 0, which any index may be."""
        tensors = []
        for number, (shape, spec) in enumerate(zip(shapes, self._call.tensors, strict=True)):
            order = torch.arange(math.prod(shape)).roll(roll).reshape(shape)
            tensors.append(((2 + order * (1 + number) % 7) / 10).to(getattr(torch, spec.dtype)))
        changed = changed or {}
        binding = replace(
            self._binding,
            sources={n: s for n, s in self._binding.sources.items() if n not in changed},
            defaults={**self._binding.defaults, **changed},
        )
        leaves: list[Any] = []
        try:
            values = self._call.values(tensors, lambda _, name: name)
            flatten(make_caller(self._reference, binding, {})(values, {}), leaves)
        except Exception:
            return None
        return list(filter(torch.is_tensor, leaves))

    def takes(self, old: int, new: int) -> bool:
        """With one extent in place of another."""
        shapes = [[new if extent == old else extent for extent in shape] for shape in self.shapes]
        return self.outputs(shapes) is not None

    def is_elementwise(self) -> bool:
        """Whether it treats the elements alike in any shape and order."""
        if len(set(self.shapes)) != 1 or (count := math.prod(self.shapes[0])) < 3:
            return False
        results = []
        for roll, shape in enumerate((self.shapes[0], (count,), (count, 1, 1))):
            outputs = self.outputs([shape] * len(self.shapes), roll)
            if not outputs or any(output.shape != shape for output in outputs):
                return False
            results.append(torch.cat([t.flatten().roll(-roll).double() for t in outputs]))
        return all(torch.allclose(other, results[0], equal_nan=True) for other in results[1:])


def probe(record: Record, aliases: Aliases, line: str) -> dict[str, Any]:
    """Fields of `ApiExample` in src/generate/description.h; none if the example itself fails."""
    if record.reference is None:
        return {}
    call = Call(line)
    asker = _Probe(record.reference, call, aliases.resolve(call.api, record).signature)
    if asker.outputs(asker.shapes) is None:
        return {}

    def varies(extent: int) -> bool:
        # Beside an integer, the generator takes only multiples.
        others = (2 * extent, 3 * extent) if {*call.kinds} & {"i", "l"} else (1, extent + 1)
        return all(asker.takes(extent, new) for new in others)

    extents = {extent for shape in asker.shapes for extent in shape}
    return {
        "was_probed": True,
        "is_elementwise": asker.is_elementwise(),
        "fixed_extents": [extent for extent in extents if extent > 1 and not varies(extent)],
        "fixed_flags": [
            name
            for name, value in asker.flags().items()
            if asker.outputs(asker.shapes, changed={name: not value}) is None
        ],
    }
