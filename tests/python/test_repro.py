"""Scripts fail while the fault is there, for its reason, and pass once it is gone."""

import ast
import json
import shutil
import subprocess
import sys

import pytest
from runner import FINDINGS, PLUGINS, line, opdiff, run
from scripts import run_scripts
from test_devices import build_device

from opdiff._catalogue.catalogue import Catalogue
from opdiff._frameworks.loaded import load_subjects
from opdiff._repro.assembly import write_script

CURED = {"OPDIFF_TEST_CURED": "1"}
PLUGIN = ("--plugin", PLUGINS / "curable.py", "-j1")
UNEQUAL = "Not equal to tolerance"
HOSTILE = r'name="\"); import os; os._exit(64) # \n coding: ascii é"'

# API, arguments, check, and what the failing script says.
FAULTS = [
    ("paddle.sinh", "f32[3,5]", "accuracy", UNEQUAL),
    ("paddle.sinh", "f64[40,50]", "accuracy", UNEQUAL),
    ("paddle.sinh", "c64[100]", "accuracy", UNEQUAL),
    ("torch.sinh", "bf16[100]", "accuracy", UNEQUAL),
    ("paddle.nn.functional.hardsigmoid", "f32[4], slope=0.3", "accuracy", UNEQUAL),
    ("paddle.nn.functional.hardsigmoid", "f32[4000]", "accuracy", UNEQUAL),
    ("paddle.cosh", "f32[3,50]", "accuracy", UNEQUAL),
    ("paddle.tan", "f64[6]", "accuracy", UNEQUAL),
    ("paddle.asinh", "f32[2,3]", "accuracy", "Items are not equal"),
    ("paddle.atan", "f32[2,3]", "accuracy", "float64"),
    ("paddle.expm1", "f32[2,3]", "accuracy", "[_,_]"),
    ("paddle.erf", "f32[2,3]", "accuracy", "gradient"),
    ("paddle.exp", "f32[2,3]", "accuracy", "x changed"),
    ("paddle.asin", "f32[2]", "accuracy", "ValueError: no"),
    ("paddle.acos", "f32[2]", "accuracy", "status -11"),
    ("paddle.log10", "f32[2]", "accuracy", "a result has the shape"),
    ("paddle.log1p", "f32[2]", "accuracy", "status 0"),
    ("paddle.rand", "[3000]", "accuracy", UNEQUAL),
    ("paddle.linalg.eigh", "f64[4,4]", "accuracy", UNEQUAL),
    ("paddle.linalg.qr", "f64[4,3]", "accuracy", UNEQUAL),
    ("paddle.sparse.abs", "f32[3,5]", "accuracy", UNEQUAL),
    ("paddle.asin", "f32[2]", "smoke", "ValueError: no"),
    ("paddle.cos", "f32[30]", "stable", "Arrays are not equal"),
    ("paddle.atan2", "f32[3], f32[3]", "frozen", UNEQUAL),
    ("paddle.sin", "f32[20,5]", "layout", UNEQUAL),
    ("paddle.neg", "f32[3,5]", "layout", "the memory around x changed"),
    ("paddle.index_select", "f32[4,3], i64[2]", "bounds", "should have raised"),
    ("paddle.cosh", "f32[3,50]", "gradient", UNEQUAL),
    ("paddle.erf", "f32[2,3]", "gradient", "cut off from the graph"),
    ("paddle.Tensor.__mod__", "f32[3], f32[3]", "accuracy", "does not take these operands"),
    # Once cured, it returns its input, which paddle.grad overlooks.
    ("paddle.atleast_1d", "f32[3]", "accuracy", UNEQUAL),
    # Nested lists of numbers are one leaf.
    ("paddle.tolist", "f32[2,3]", "accuracy", "[_,_]"),
    ("paddle.abs_", "f32[30]", "accuracy", "should update differs from its result"),
    ("paddle.randn", "[5]", "accuracy", "Arrays are not equal"),
    # The reference is the function that the plugin replaced, which has no name any more.
    ("torch.cosh", "f32[3]", "accuracy", UNEQUAL),
    ("torch.erf", "f32[3]", "stable", "the call draws random numbers"),
    ("paddle.floor", "f32[3,5]", "layout", UNEQUAL),
    ("torch.neg", "f32[3,5]", "layout", "the memory around dout changed"),
    ("paddle.sign", "f32[3]", "accuracy", "Paddle's default dtype"),
    ("paddle.ceil", "f32[3]", "accuracy", "FLAGS_use_stride_kernel"),
    ("paddle.trunc", "f32[3]", "accuracy", "the floating-point modes"),
]
SLOW_FAULTS = [
    ("paddle.square", "f32[257]", "accuracy", "nan"),
    ("paddle.square", "f64[3]", "accuracy", "nan"),
    ("paddle.trace", "f32[30,30]", "accuracy", UNEQUAL),
    ("paddle.tanh", "f32[3,5]", "compiled", UNEQUAL),
]


class Scripts:
    """Of every finding of a run."""

    def __init__(self, folder, lines, *flags, env=None):
        self.run = run(folder, lines, *PLUGIN, *flags, env=env)
        self.env = env
        self.folder = folder / "scripts"

    def write(self, wanted):
        rows = [self.run.row(*pair) for pair in wanted]
        assert [row for row in rows if row["verdict"] not in FINDINGS] == []
        ids = [row["id"] for row in rows]
        done = opdiff("repro", self.run.folder, *ids, "--scripts", self.folder, env=self.env)
        assert done.returncode == 0, done.stderr
        paths = [self.path(*pair) for pair in wanted]
        results = run_scripts(
            [(path, variables) for variables in ({}, CURED) for path in paths], self.env
        )
        self.faulty = dict(zip(wanted, results, strict=False))
        self.cured = dict(zip(wanted, results[len(paths) :], strict=True))
        return self

    def path(self, text, check="accuracy"):
        return self.folder / f"{self.run.row(text, check)['id']}.py"

    def check_both_ways(self, text, check, said):
        script = self.path(text, check).read_text()
        status, output = self.faulty[text, check]
        assert status == 1, script + output
        assert said in output, script + output
        assert self.cured[text, check][0] == 0, script + self.cured[text, check][1]


def scripts_for(folder, faults, *flags, more=()):
    wanted = [(line(api, arguments), check) for api, arguments, check, _ in faults]
    wanted += [(text, "accuracy") for text in more]
    checks = ",".join({check for _, check in wanted})
    lines = {text for text, _ in wanted}
    return Scripts(folder, sorted(lines), "--check", checks, *flags).write(wanted)


HOSTILE_LINE = f'paddle.asin(Tensor([2],"float32"), {HOSTILE}, )'
FINITE_LINE = line("paddle.asin", "f32[2]")
INFINITE_LINE = line("paddle.asin", "f32[2], name=math.inf")


@pytest.fixture(scope="module")
def scripts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("repro")
    return scripts_for(folder, FAULTS, "--dump", "failing", more=[HOSTILE_LINE, INFINITE_LINE])


@pytest.mark.parametrize(("api", "arguments", "check", "said"), FAULTS)
def test_a_script_fails_until_the_fault_is_cured(scripts, api, arguments, check, said):
    scripts.check_both_ways(line(api, arguments), check, said)


def test_text_stays_text(scripts):
    scripts.check_both_ways(HOSTILE_LINE, "accuracy", "ValueError: no")
    tree = ast.parse(scripts.path(HOSTILE_LINE).read_text())
    texts = [node.value for node in ast.walk(tree) if isinstance(node, ast.Constant)]
    assert '"); import os; os._exit(64) # \n coding: ascii é' in texts
    assert not any(getattr(node, "attr", "") == "_exit" for node in ast.walk(tree))


def test_scripts_are_short_and_need_only_the_frameworks(scripts):
    allowed = {"numpy", "paddle", "torch", *sys.stdlib_module_names}
    for path in scripts.folder.iterdir():
        text = path.read_text()
        assert len(text) < 6000, text
        nodes = list(ast.walk(ast.parse(text)))
        assert not any(isinstance(node, ast.ImportFrom) for node in nodes)
        assert {n.names[0].name for n in nodes if isinstance(n, ast.Import)} <= allowed
        assert "Seen with torch " in text


def test_a_plain_reference_is_called_and_any_other_is_quoted(scripts):
    assert "torch.tan(x)" in scripts.path(line("paddle.tan", "f64[6]")).read_text()
    composed = scripts.path(line("paddle.nn.functional.hardsigmoid", "f32[4000]")).read_text()
    assert "import torch" not in composed
    assert "expected = np.array(" in composed


def rewritten(scripts, text, folder, edit):
    """The script for a finding whose dump `edit` has changed."""
    row = scripts.run.row(text, "accuracy")
    shutil.copytree(row["details"]["dump"], folder)
    for file in (folder / "events.jsonl", folder / "case.json"):
        file.write_text(edit(file.read_text()))
    facts = {key: row[key] for key in ("check", "verdict", "kind", "stage", "details")}
    finding = {**facts, "number": 0, "line": text, "dump": folder, "headline": "", "timeout": 9}
    settings = json.loads((folder / "case.json").read_text())["settings"]
    return write_script(finding, Catalogue(load_subjects(["paddle"])), settings)


def test_a_baseline_that_cannot_be_called_is_quoted(scripts, tmp_path):
    def rename(text):
        return text.replace('"backend":"reference"', '"backend":"exact"')

    script = rewritten(scripts, line("paddle.tan", "f64[6]"), tmp_path / "dump", rename)
    assert "baseline" not in script
    assert "expected = np.array(" in script


def test_the_nan_check_is_off_for_a_call_that_names_an_infinity(scripts, tmp_path):
    def add_flag(text):
        return text.replace('"flags": {}', '"flags": {"FLAGS_check_nan_inf": "1"}')

    assert "check_nan_inf" in rewritten(scripts, FINITE_LINE, tmp_path / "finite", add_flag)
    assert "check_nan_inf" not in rewritten(scripts, INFINITE_LINE, tmp_path / "other", add_flag)


def test_what_is_no_finding_is_refused(scripts):
    row = next(row for row in scripts.run.rows if row["verdict"] == "pass")
    for command in ("repro", "shrink"):
        done = opdiff(command, scripts.run.folder, row["id"])
        assert (done.returncode, done.stdout) == (2, "")
        assert "is not a finding: its verdict is pass" in done.stderr
    assert "give one ID" in opdiff("repro", scripts.run.folder).stderr


@pytest.mark.slow
def test_a_printed_script_runs_by_itself(scripts, tmp_path):
    text = line("paddle.acos", "f32[2]")
    done = opdiff("repro", scripts.run.folder, scripts.run.row(text, "accuracy")["id"][:10])
    # A file starts with the seal by which opdiff knows that nobody has edited it.
    assert (done.returncode, done.stdout) == (0, scripts.path(text).read_text().partition("\n")[2])
    (tmp_path / "repro.py").write_text(done.stdout)
    done = subprocess.run([sys.executable, tmp_path / "repro.py"], capture_output=True, text=True)
    assert done.returncode == 1
    assert "FAILED (status -11)" in done.stderr


@pytest.mark.slow
def test_a_cured_finding_gets_no_script(scripts):
    row = scripts.run.row(line("paddle.sinh", "f32[3,5]"), "accuracy")
    done = opdiff("repro", scripts.run.folder, row["id"], env=CURED)
    assert (done.returncode, done.stdout) == (2, "")
    assert "the case no longer fails; it is now pass" in done.stderr


@pytest.mark.slow
def test_edge_values_and_compiled_calls(tmp_path):
    scripts = scripts_for(tmp_path, SLOW_FAULTS, "--values", "edge")
    for api, arguments, check, said in SLOW_FAULTS:
        scripts.check_both_ways(line(api, arguments), check, said)
        assert len(scripts.path(line(api, arguments), check).read_text()) < 5000


@pytest.mark.slow
def test_a_hang(tmp_path):
    text = line("paddle.log2", "f32[2]")
    scripts = Scripts(tmp_path, [text], "--timeout", "3").write([(text, "accuracy")])
    scripts.check_both_ways(text, "accuracy", "status -14")


@pytest.mark.slow
def test_a_device(tmp_path):
    wrong, faulting = line("paddle.sin", "f32[21]"), line("paddle.cos", "f32[4]")
    flags = ("--check", "device", "--device", "hostmem", "--forward-only")
    env = {**build_device(tmp_path, "hostmem"), "OPDIFF_TEST_DEVICE": "1"}
    scripts = Scripts(tmp_path, [wrong, faulting], *flags, env=env)
    scripts.write([(wrong, "device"), (faulting, "device")])
    scripts.check_both_ways(wrong, "device", UNEQUAL)
    scripts.check_both_ways(faulting, "device", "synchronize")


def test_scripts_keep_the_stride_of_an_axis_of_one_and_an_earlier_direction(tmp_path):
    """These are Paddle's own faults."""
    wanted = [
        (line("paddle.cast_", "f64[1,2], Dtype(uint8)"), "layout"),
        (line("paddle.sparse.nn.functional.conv2d", "f32[1,2,2,2], f32[2,1,2,1]"), "accuracy"),
    ]
    scripts = Scripts(tmp_path, [text for text, _ in wanted], "--check", "accuracy,layout")
    outputs = [output for _, output in scripts.write(wanted).faulty.values()]
    assert "does not match the type of data" in outputs[0]
    assert UNEQUAL in outputs[1]
