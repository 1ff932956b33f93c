"""The exact reference as `opdiff run` uses it."""

import subprocess
import sys

import pytest
from runner import PLUGINS, ROOT, line, run

PLANTED = ROOT / "benchmarks/planted_in_torch.py"
LINES = subprocess.check_output([sys.executable, PLANTED], text=True).splitlines()

DTYPES = [
    line("torch.cumprod", f"{dtype}[4,5], 1") for dtype in ("f64", "f16", "bf16", "i64", "c64")
]
LARGE = line("torch.erfc", "f32[300,400]")
LONG_SUM = line("torch.sum", "f32[4000000]")
SPARSE = line("torch.Tensor.to_sparse", "f32[3,4]")
OUTSIDE_DOMAIN = line("torch.ops.aten.acosh.default", "f32[40]")


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    lines = [*LINES, *DTYPES, LARGE, LONG_SUM, SPARSE, OUTSIDE_DOMAIN]
    return run(tmp_path_factory.mktemp("sound"), lines)


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    return run(tmp_path_factory.mktemp("planted"), [*LINES, LARGE], "--plugin", PLANTED)


def judged(row):
    return row["verdict"], row["reference"]


@pytest.mark.parametrize("text", LINES, ids=lambda text: text.partition("(")[0])
def test_a_fault_in_the_back_end_is_found_from_a_plain_line(sound, planted, text):
    assert judged(sound[text]) == ("pass", "exact")
    assert judged(planted[text]) == ("mismatch", "exact")


def test_a_fault_in_the_reference_is_no_finding_against_paddle(tmp_path):
    lines = [line("paddle.abs", "f32[40]"), line("paddle.i1", "f32[40]")]
    row = run(tmp_path, lines, "--plugin", PLANTED)[lines[1]]
    assert judged(row) == ("pass", "exact")
    assert "the reference is the wrong one" in row["message"]


def test_every_kind_of_dtype_is_judged(sound):
    assert {judged(sound[text]) for text in [*DTYPES, OUTSIDE_DOMAIN]} == {("pass", "exact")}


def test_a_large_result_is_judged_by_a_sample(sound, planted):
    assert judged(sound[LARGE]) == ("pass", "exact")
    assert sound[LARGE]["message"] == "judged on a sample of 1,024 elements of each result"
    assert sound[LARGE]["gradients_compared"] == 1
    assert "1,024 of 120,000 elements differ" in planted[LARGE]["message"]


def test_what_it_cannot_serve_is_unchecked_and_says_why(sound):
    assert judged(sound[SPARSE]) == judged(sound[LONG_SUM]) == ("unchecked", "subject")
    assert "not judged by exact: to_sparse: there is no definition" in sound[SPARSE]["message"]
    assert "the work is above the limit" in sound[LONG_SUM]["message"]


def test_edge_values_show_faults_that_float64_and_both_frameworks_share(tmp_path):
    expected = {
        line("torch.special.zeta", "f32[40], f32[40]"): ("nonfinite", "forward"),
        line("torch.sigmoid", "f64[40]"): ("precision", "backward"),
        line("paddle.expm1", "f32[400]"): ("precision", "backward"),
        line("paddle.i0", "f64[400]"): ("nonfinite", "forward"),
        line("paddle.i1", "f64[400]"): ("nonfinite", "forward"),
        line("torch.exp", "f32[400]"): (None, None),
    }
    done = run(tmp_path, expected, "--values", "edge")
    assert {text: (done[text]["kind"], done[text]["stage"]) for text in expected} == expected
    assert {row["reference"] for row in done.rows} == {"exact"}


def test_a_formula_in_python_earns_no_pass_and_a_plugins_reference_comes_first(tmp_path):
    formula, referenced = line("torch.formula", "f32[9]"), line("torch.referenced", "f32[9]")
    paddles = line("paddle.tanh", "f32[9]")
    lines, plugin = [formula, referenced, paddles], ("--plugin", PLUGINS / "python_formulas.py")
    usual = run(tmp_path / "usual", lines, *plugin)
    assert judged(usual[formula]) == ("unchecked", "subject")
    assert "written in Python" in usual[formula]["message"]
    assert judged(usual[referenced]) == judged(usual[paddles]) == ("pass", "torch")
    asked = run(tmp_path / "asked", lines, *plugin, "--reference", "exact")
    assert judged(asked[referenced]) == judged(asked[paddles]) == ("pass", "exact")
