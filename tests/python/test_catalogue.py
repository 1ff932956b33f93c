"""Every record has an example that raises no alarm, and that fails when a fault is planted.

OPDIFF_TEST_FAMILIES=pooling,losses limits the walk to those modules of opdiff/_ops.
"""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from runner import PLUGINS, run

# The last is a kernel that takes float32 alone.
OWN_REFERENCE = re.compile(r"the same (kernel|computation)|refuses.*(found Double|a float tensor)")

# Their gradients are wrong, or Paddle's raise, as docs/findings.md says.
FAULTY = re.compile(
    r"(torch\.(.*\.)?(ctc_loss|as_strided_scatter)|paddle\.linalg\.(householder_product|ormqr))\("
)

# A finding would cost two fresh workers, and the note of a measurement stands exactly where one
# would be made. A wrong output has left the graph, so there is no backward to go on to.
MEASURING = {"value": ("--measure-only", "--forward-only"), "gradient": ("--measure-only",)}

LIST_EXAMPLES = """
import importlib, json, sys
import paddle
from opdiff._catalogue.aliases import Aliases
from opdiff._catalogue.catalogue import load_records
from opdiff._catalogue.examples import example_lines
from opdiff._base.namespaces import Snapshot
from opdiff._records.record import RECORDS

for family in sys.argv[1:]:
    importlib.import_module(f"opdiff._ops.{family}")
if not sys.argv[1:]:
    load_records()
aliases = Aliases(Snapshot())
records = {id(record): record for record in RECORDS.values()}.values()
examples = {
    line: bool(r.reference or r.compare or r.random or r.invoke or r.mutates)
    for r in records
    for line in example_lines(r, aliases)
}
print(json.dumps(examples))
"""


def needs_absent_instructions(line):
    """Paddle's CPU kernel uses AVX-512 without asking, as docs/findings.md says."""
    return ".fused_layer_norm(" in line and "avx512f" not in Path("/proc/cpuinfo").read_text()


@pytest.fixture(scope="module")
def examples():
    """Each line, and whether its record has a say in what is compared, so could hide a fault."""
    families = os.environ.get("OPDIFF_TEST_FAMILIES", "").replace(",", " ").split()
    listing = subprocess.check_output([sys.executable, "-c", LIST_EXAMPLES, *families], text=True)
    found = json.loads(listing.splitlines()[-1])
    return {line: says for line, says in found.items() if not needs_absent_instructions(line)}


@pytest.fixture(scope="module")
def walk(tmp_path_factory, examples):
    def with_fault(fault, lines=examples):
        lines = [line for line in lines if fault == "none" or examples[line]]
        flags = ("--plugin", PLUGINS / "fault_everywhere.py", "--timeout", "120")
        flags += MEASURING.get(fault, ())
        folder = tmp_path_factory.mktemp(fault)
        return run(folder, lines, *flags, env={"OPDIFF_TEST_FAULT": fault}).rows if lines else []

    return with_fault


@pytest.fixture(scope="module")
def clean(walk):
    return walk("none")


def other_than(verdict, rows):
    return "\n".join(
        f"{row['case']}: {row['verdict']}: {(row['message'] or '')[:300]}"
        for row in rows
        if row["verdict"] != verdict
    )


def missed(rows):
    measured = "values differ, which was to be measured and not judged"
    return other_than("mismatch", [row for row in rows if measured not in (row["message"] or "")])


def values_are_free(row):
    message = row["message"] or ""
    return "shape and dtype only" in message or "checked shape, dtype and repeat" in message


def is_own_reference(row):
    """All that a run on the CPU can say of an operator that the exact reference lacks."""
    in_torch = row["case"].startswith("torch.") and row["verdict"] == "unchecked"
    return in_torch and OWN_REFERENCE.search(row["message"])


def test_every_example_passes(clean):
    assert clean
    judged = [row for row in clean if not is_own_reference(row)]
    faulty = [row for row in judged if FAULTY.match(row["case"])]
    for row in faulty:
        verdict = "error" if row["case"].startswith("paddle.") else "mismatch"
        assert (row["verdict"], row["stage"]) == (verdict, "backward")
    assert not (failures := other_than("pass", [r for r in judged if r not in faulty])), failures
    assert all(row["outputs_compared"] > 0 for row in judged)


def test_a_wrong_output_is_found(walk, clean):
    rows = walk("value", [row["case"] for row in clean if not values_are_free(row)])
    rows += walk("shape", [row["case"] for row in clean if values_are_free(row)])
    assert rows
    assert not missed(rows), missed(rows)


def test_a_wrong_gradient_is_found(walk, clean):
    rows = walk("gradient", [row["case"] for row in clean if row["gradients_compared"]])
    assert rows
    assert not missed(rows), missed(rows)
