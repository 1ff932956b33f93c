"""Reads what src/exec/dump.cpp wrote."""

import itertools
import json
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch

from opdiff._base.arrays import Array
from opdiff._repro.source import Unwritable

Event = dict[str, Any]
Entry = dict[str, Any]
"""A tensor: its file, dtype, shape, strides and offset, and for a drawn one its key and recipe."""


def is_view(entry: Entry) -> bool:
    shape = entry["shape"]
    usual = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    # The stride of an axis of 1 moves no element, but a kernel may still go by it.
    return 0 not in shape and (entry["offset"] != 0 or list(entry["strides"]) != usual)


@dataclass
class Pass:
    """One side's forward, and perhaps its backward."""

    start: Event
    given: list[Entry | None] = field(default_factory=list)
    """The output gradients; empty without a backward."""
    results: Event = field(default_factory=dict)
    gradients: list[Entry | None] = field(default_factory=list)
    refusal: Event | None = None
    running: bool = True

    @property
    def open_shapes(self) -> list[list[int]]:
        """Of the graph that it ran, if that has any."""
        compiled = self.start["side"] == "subject" and self.start["backend"] != "subject"
        return self.start["arrangement"]["open_shapes"] if compiled else []

    def result(self, stage: str, index: int) -> Entry | None:
        entries = self.gradients if stage == "backward" else self.results.get("outputs", [])
        return entries[index] if index < len(entries) else None


class Dump:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.passes: list[Pass] = []
        self.mismatches: list[Event] = []
        try:
            self.summary = json.loads((folder / "case.json").read_text())
            lines = (folder / "events.jsonl").read_text().split("\n")
        except OSError as error:
            raise Unwritable(f"the case left no dump: {error}") from None
        self.constants = self.summary["constants"]
        # A death may cut the last line.
        for event in map(json.loads, lines[:-1]):
            self._add(event)

    def _add(self, event: Event) -> None:
        what, forward = event["event"], event["stage"] == "forward"
        if what == "mismatch":
            self.mismatches.append(event)
            return
        if what == "begin" and forward:
            self.passes.append(Pass(event))
        run = self.passes[event["pass"]]
        run.running = what == "begin"
        if what == "refused":
            run.refusal = event
        elif what == "begin" and not forward:
            run.given = event["output_gradients"]
        elif what == "end" and forward:
            run.results = event
        elif what == "end":
            run.gradients = event["gradients"]

    @property
    def subjects(self) -> list[Pass]:
        return [run for run in self.passes if run.start["side"] == "subject"]

    def holds(self, entry: Entry | None) -> bool:
        return entry is not None and (self._folder / entry["file"]).exists()

    def load(self, entry: Entry | None) -> Array:
        if entry is None or not self.holds(entry):
            raise Unwritable("the dump lacks a tensor of the pass that failed")
        return np.load(self._folder / entry["file"])

    def as_torch(self, entry: Entry) -> torch.Tensor:
        return torch.from_numpy(self.load(entry)).to(getattr(torch, entry["dtype"]))

    def guard(self, entry: Entry) -> Any:
        """The value that lies around a view's elements."""
        dtype, byte = self.load(entry).dtype, self.constants["float_guard_byte"]
        if dtype.kind not in "fc":
            return dtype.type(self.constants["integer_guard"])
        return np.full(dtype.itemsize, byte, np.uint8).view(dtype)[0]

    def repeats_a_tensor(self) -> bool:
        """Whether an output, on any side, may be an input or another output."""
        for run in self.passes:
            outputs = run.results.get("outputs", [])[: run.results.get("structure", "").count("_")]
            outputs = list(filter(self.holds, outputs))
            inputs = filter(self.holds, run.start["inputs"])
            pairs = [*itertools.combinations(outputs, 2), *itertools.product(outputs, inputs)]
            alike = ((a, b) for a, b in pairs if a["shape"] == b["shape"])
            if any(self.load(a).tobytes() == self.load(b).tobytes() for a, b in alike):
                return True
        return False
