"""The pytest plugin, loaded by its entry point in sessions of its own."""

import subprocess
import sys

import pytest
import shared_imports
from runner import ROOT, export, opdiff

KERNELS = """
import torch
import opdiff

def double(x):
    return x + x

def double_most(x):
    y = x + x
    y[..., 100:] = 0
    return y

def double_if_even(x):
    assert x.shape[-1] % 2 == 0, "needs pairs"
    return x + x

def check(subject):
    x = torch.ones(8, requires_grad=True)
    return opdiff.check(subject, (x,), reference=lambda x: 2 * x, checks=["shapes"])

def test_right():
    assert check(double).seed == 7

def test_wrong():
    check(double_most)

def test_declines():
    check(double_if_even)
"""
# Summaries as `opdiff.check` announces them, without the cost of a framework.
STAND_INS = """
import os
import pytest
from opdiff._check.results import Row, Summary
from opdiff._check.session import DEFAULTS, LISTENERS

def announce(verdict="pass", message=""):
    row = Row(1, "torch.own.f(2)", "torch.own.f", "shapes", "cpu", verdict, message)
    for listener in LISTENERS:
        listener(Summary("f", "torch", 0, {"shapes": 1}, rows=[row]))
"""


def session(folder, *arguments, python=sys.executable):
    start = "import sys, pytest; sys.exit(pytest.main(sys.argv[1:]))"
    done = subprocess.run(
        [python, "-c", start, "-q", *map(str, arguments)],
        cwd=folder,
        capture_output=True,
        text=True,
    )
    return done.returncode, done.stdout + done.stderr


def stand_ins(folder, tests):
    (folder / "test_it.py").write_text(STAND_INS + tests)


def test_the_examples_pass(tmp_path):
    arguments = (ROOT / "examples/kernels", "-p", "no:cacheprovider", "--opdiff-out=out")
    status, output = session(tmp_path, *arguments, python=shared_imports.python())
    assert status == 0, output
    passes = [row for row in export(tmp_path / "out") if row["verdict"] == "pass"]
    tests = {
        row["details"]["test"].partition("::")[2] for row in passes if row["gradients_compared"]
    }
    assert tests == {"test_rms_norm", "test_swiglu", "test_cross_entropy"}


def test_a_sessions_checks_can_be_read_as_a_run(tmp_path):
    (tmp_path / "test_it.py").write_text(KERNELS)
    status, output = session(tmp_path, "--opdiff-seed=7", python=shared_imports.python())
    assert status == 1 and "1 failed, 2 passed" in output, output
    summary = output.partition("= opdiff =")[2]
    assert "test_declines" in summary and "needs pairs" in summary and "test_right" not in summary
    assert "opdiff report .pytest_cache/d/opdiff" in summary

    folder = tmp_path / ".pytest_cache/d/opdiff"
    wrong = [row for row in export(folder) if row["verdict"] == "mismatch"]
    assert {row["details"]["test"] for row in wrong} == {"test_it.py::test_wrong"}
    assert wrong[0]["tensors"][0]["bad"] > 0
    rerun = "pytest test_it.py::test_wrong --opdiff-seed=7"
    shown = opdiff("show", folder, wrong[0]["id"]).stdout
    assert rerun in shown and "opdiff repro" not in shown and "incomplete" not in shown
    refused = opdiff("repro", folder, wrong[0]["id"])
    assert refused.returncode == 2 and rerun in refused.stderr
    assert opdiff("report", folder).returncode == 0
    assert "double_most" in (folder / "report.html").read_text()


def test_loading_it_imports_nothing_heavy_and_leaves_nothing(tmp_path):
    (tmp_path / "test_it.py").write_text(
        "import sys\n"
        "def test_it():\n"
        "    assert 'opdiff._pytest_plugin' in sys.modules\n"
        "    assert not {'torch', 'paddle', 'numpy', 'opdiff._native'} & set(sys.modules)\n"
    )
    # That is about the finder of an editable install.
    finder = "ignore:Module already imported so cannot be rewritten; _editable"
    status, output = session(tmp_path, "-W", finder)
    assert status == 0 and "opdiff" not in output, output
    assert not (tmp_path / ".pytest_cache/d").exists()


def test_workers_get_the_options_and_share_one_store(tmp_path):
    stand_ins(
        tmp_path,
        """
@pytest.mark.parametrize("n", range(6))
def test_it(n):
    assert vars(DEFAULTS) == dict(seed=3, thorough=True, budget=2.5, isolate=True, only="v")
    announce()
    announce("mismatch", "\\udcff <b>")
""",
    )
    options = ("seed=3", "thorough", "budget=2.5", "isolate", "only=v", "out=out")
    status, output = session(tmp_path, "-n2", *(f"--opdiff-{option}" for option in options))
    assert status == 0 and "12 checks" in output, output
    rows = export(tmp_path / "out")
    assert len({row["id"] for row in rows}) == 12
    assert sum(row["verdict"] == "mismatch" for row in rows) == 6


def test_earlier_sessions_are_kept_and_a_killed_one_is_incomplete(tmp_path):
    stand_ins(tmp_path, "def test_a(): announce('mismatch')")
    session(tmp_path, "--opdiff-out=out")
    stand_ins(tmp_path, "def test_a(): announce()\ndef test_b(): os._exit(9)")
    assert session(tmp_path, "--opdiff-out=out")[0] == 9
    (earlier,) = export(tmp_path / "out/earlier/1")
    (later,) = export(tmp_path / "out")
    assert earlier["id"] == later["id"]
    assert (earlier["verdict"], later["verdict"]) == ("mismatch", "pass")
    assert "pytest was stopped" in opdiff("show", tmp_path / "out").stdout
    assert "pytest was stopped" not in opdiff("show", tmp_path / "out/earlier/1").stdout


def test_a_commands_run_is_not_overwritten(tmp_path):
    opdiff("run", "--case", "not a line", "--out", tmp_path / "out")
    before = (tmp_path / "out/results.sqlite").read_bytes()
    stand_ins(tmp_path, "def test_a(): announce()")
    status, output = session(tmp_path, "--opdiff-out=out")
    assert status == pytest.ExitCode.USAGE_ERROR and "holds a run of the opdiff command" in output
    assert (tmp_path / "out/results.sqlite").read_bytes() == before
