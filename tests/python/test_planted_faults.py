"""Each kind of fault gets its own verdict, and costs only its own case."""

import re

import pytest
from runner import PLUGINS, line, run

FAULTS = ("--plugin", PLUGINS / "faults.py")

# name: verdict, kind, stage, side, part of the message
EXPECTED = {
    "clean": ("pass", None, None, None, ""),
    "clean_by_another_route": ("pass", None, None, None, ""),
    "slightly_wrong": ("mismatch", "value", "forward", "subject", "worst relative error 0.0002"),
    "one_wrong_element": ("mismatch", "value", "forward", "subject", "1 of 600 elements differs"),
    "one_nan": ("mismatch", "nonfinite", "forward", "subject", "no tolerance would pass"),
    "wrong_gradient": ("mismatch", "value", "backward", "subject", "gradient of x"),
    "ignored_output_gradient": ("mismatch", "value", "backward", "subject", "gradient of x"),
    "missing_gradient": ("mismatch", "structure", "backward", "subject", "is missing"),
    "wrong_shape": ("mismatch", "shape", "forward", "subject", "[600], expected [20, 30]"),
    "wrong_dtype": ("mismatch", "dtype", "forward", "subject", "float64, expected float32"),
    "surplus_output": ("mismatch", "structure", "forward", "subject", "[_,_], expected _"),
    "changed_input": ("mismatch", "input_changed", "backward", "subject", "first at [0, 0]"),
    "exception": ("error", None, "forward", "subject", "Caused by KeyError: 'the root cause'"),
    "exception_in_backward": ("error", None, "backward", "subject", "the outer complaint"),
    "crash": ("crash", None, "forward", "subject", "SIGSEGV"),
    "crash_in_backward": ("crash", None, "backward", "subject", "last words"),
    "abort": ("crash", None, "forward", "subject", "SIGABRT"),
    "native_exit": ("crash", None, "forward", "subject", "exited with status 0"),
    "python_exit": ("crash", None, "forward", "subject", "exit(0)"),
    "growing": ("oom", None, "forward", "subject", "grew to"),
    "wrong_once": ("flaky", "value", "forward", "subject", "pass in a fresh worker"),
    "reference_crashes": ("crash", None, "forward", "reference", "SIGSEGV"),
    "reference_refuses": ("unchecked", None, "forward", "reference", "the reference refuses"),
    "both_refuse": ("invalid", None, "forward", "both", "The reference refuses too"),
    "no_reference": ("unchecked", None, "forward", "reference", "has no reference"),
    "nothing_to_compare": ("unchecked", None, "forward", "both", "nothing to compare"),
}


def planted(name, tensor="f32[20,30]"):
    return line(f"paddle.planted.{name}", tensor)


PRECISION = planted("lost_precision", "f64[20,30]")
PATCHED = line("paddle.sinh", "x=f32[7]")
# A patched PyTorch function is judged against the one that it replaced.
PATCHED_TORCH = {
    line("torch.sin", "f32[99]"): ("mismatch", "value"),
    line("torch.cos", "f32[99]"): ("mismatch", "dtype"),
    line("torch.tan", "f64[99]"): ("pass", None),
    line("torch.ops.aten.exp", "f32[99]"): ("mismatch", "value"),
    **{
        line(f"torch.{name}", "f32[99]"): ("mismatch", "value")
        for name in ("Tensor.expm1", "Tensor.asinh", "Tensor.erf", "ops.aten.erfc", "ops.aten.cosh")
    },
}
TOO_LARGE = planted("clean", "f32[100000,100000]")
CONTROLS = [planted("clean", f"f32[{size}]") for size in range(40)]


@pytest.fixture(scope="module")
def faults(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faults")
    lines = [*CONTROLS[:20], *map(planted, EXPECTED), PRECISION, PATCHED, TOO_LARGE, *CONTROLS[20:]]
    lines += PATCHED_TORCH
    flags = (*FAULTS, "--memory", "0.3", "-j2")
    return run(folder, lines, *flags, env={"OPDIFF_TEST_FOLDER": str(folder)})


@pytest.mark.parametrize("name", EXPECTED)
def test_verdict(faults, name):
    row = faults[planted(name)]
    *fields, text = EXPECTED[name]
    assert [row["verdict"], row["kind"], row["stage"], row["side"]] == fields, row["message"]
    assert text in (row["message"] or "")


def test_a_failure_is_not_lost_when_the_next_case_kills_its_worker(tmp_path):
    lines = [*CONTROLS[:10], planted("wrong_once"), planted("native_exit"), *CONTROLS[10:]]
    done = run(tmp_path, lines, *FAULTS, "-j1", env={"OPDIFF_TEST_FOLDER": str(tmp_path)})
    assert done[planted("wrong_once")]["verdict"] == "flaky"


def test_lost_precision_has_its_own_kind(faults):
    assert faults[PRECISION]["kind"] == "precision"


def test_a_plugin_can_patch_the_framework(faults):
    assert faults[PATCHED]["kind"] == "value"
    for text, expected in PATCHED_TORCH.items():
        assert (faults[text]["verdict"], faults[text]["kind"]) == expected, faults[text]


def test_a_case_that_can_never_fit_is_skipped(faults):
    assert faults[TOO_LARGE]["verdict"] == "skipped"


def test_neighbours_of_faults_pass_with_everything_compared(faults):
    for row in map(faults.row, CONTROLS):
        assert (row["verdict"], row["outputs_compared"], row["gradients_compared"]) == (
            "pass",
            1,
            1,
        )


def test_a_crash_keeps_both_stacks(faults):
    details = faults[planted("crash")]["details"]
    assert "in segfault" in details["python_stack"]
    assert "ctypes" in details["native_stack"]


def test_the_screen_shows_findings_without_chatter_or_escapes(faults):
    assert faults.status == 1
    assert planted("slightly_wrong") in faults.output
    assert "\x1b" not in faults.output
    assert not re.search(r"^framework chatter", faults.output, re.MULTILINE)


def test_the_suggested_tolerance_passes_and_a_hang_times_out(faults, tmp_path):
    wrong = planted("one_wrong_element")
    atol = re.search(r"--atol (\S+)", faults[wrong]["message"])[1]
    lines = [wrong, planted("one_nan"), planted("hang")]
    loose = run(tmp_path, lines, *FAULTS, "--atol", atol, "--timeout", "3")
    assert [loose[text]["verdict"] for text in lines] == ["pass", "mismatch", "timeout"]
    assert loose[planted("hang")]["side"] == "subject"


def test_smoke_runs_the_subject_alone(tmp_path):
    names = ["slightly_wrong", "reference_crashes", "exception_in_backward", "crash"]
    smoke = run(tmp_path, map(planted, names), *FAULTS, "--check", "smoke")
    assert [smoke[planted(n)]["verdict"] for n in names] == ["pass", "pass", "error", "crash"]
