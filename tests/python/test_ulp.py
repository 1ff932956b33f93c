"""`opdiff ulp`, on the real frameworks and on faults at single inputs."""

import json
import os
import shutil
import signal
import sqlite3
import subprocess
import time
from contextlib import closing, suppress

import numpy as np
import pytest
import shared_imports
from runner import EXECUTABLE, PLUGINS, Run, export, opdiff
from scripts import run_scripts

FAULTS = ("--plugin", PLUGINS / "ulp_faults.py")
CURED = {"OPDIFF_TEST_CURED": "1"}
AT = float(np.float32(1.2345679))
# Every input of these ranges meets the tail, and a call for three of them takes its time.
AROUND_16 = "0.5,1"


def call(api, dtype, ends="", operands=1, rest=""):
    tensor = f'Tensor([1],"{dtype}"{ends and f",range=[{ends}]"})'
    return f"{api}({', '.join([tensor] * operands)}{rest})"


def sweep(folder, *words, env=None):
    done = opdiff("ulp", *words, "--out", folder, "-j", 2, env=env)
    assert done.returncode in (0, 1), done.stdout + done.stderr
    return Run(folder, done.returncode, done.stdout, export(folder))


def of(run, api):
    (row,) = (row for row in run.rows if row["api"] == api)
    return row


def ulp(run, api):
    return of(run, api)["details"]["ulp"]


PLANTED = [
    call("paddle.exp", "float32", "1.2,1.3"),
    call("torch.exp", "float32", "1.2,1.3"),
    call("torch.sin", "float16", AROUND_16),
    call("torch.cos", "float16", AROUND_16),
]
NARROW = [call(api, "float32", "1.23456,1.23457") for api in ("paddle.exp", "torch.exp")]


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    return sweep(tmp_path_factory.mktemp("planted"), *PLANTED, "--max-ulp", 1.9, *FAULTS)


@pytest.fixture(scope="module")
def unlimited(tmp_path_factory):
    others = [
        call("torch.asinh", "float16", AROUND_16),
        call("torch.sinh", "float16", AROUND_16),
        call("torch.log", "float16", "-1,1"),
        call("torch.cumsum", "float16", AROUND_16, rest=", 0"),
        call("paddle.erf", "float8_e5m2"),
        call("torch.nn.functional.softplus", "bfloat16", "-4,-3", rest=", beta=2"),
        call("torch.atan2", "bfloat16", "1,1.1", operands=2),
    ]
    return sweep(tmp_path_factory.mktemp("unlimited"), *NARROW, PLANTED[3], *others, *FAULTS)


def test_three_ulps_at_one_float32_input_are_found_there(planted):
    count = int(np.float32(1.3).view(np.int32) - np.float32(1.2).view(np.int32)) + 1
    for api, stage, other in (
        ("paddle.exp", "forward", "backward"),
        ("torch.exp", "backward", "forward"),
    ):
        row, found = of(planted, api), ulp(planted, api)
        assert (row["verdict"], row["stage"], row["reference"]) == ("mismatch", stage, "exact")
        assert (found["inputs"], found["exhaustive"]) == (count, True)
        assert found[stage]["at"] == [AT] and 2 < found[stage]["max"] < 4
        assert found[stage]["worst"][1]["max"] < 1.5 and found[other]["max"] < 1.5
        assert found["tail_inputs"] > 10_000
    assert planted.status == 1


def test_every_16_bit_input_meets_the_scalar_tail(planted):
    found = ulp(planted, "torch.sin")
    assert found["tail_inputs"] == found["inputs"] == 1025
    assert (found["forward"]["at"], found["forward"]["in_tail"]) == ([0.75], True)
    assert "in a scalar tail" in of(planted, "torch.sin")["message"]


def test_a_wrong_nan_is_counted_apart_and_is_always_a_finding(planted, unlimited):
    for run in (planted, unlimited):
        forward = ulp(run, "torch.cos")["forward"]
        assert forward["max"] < 0.51
        assert [forward["apart"]["wrong_nan"][key] for key in ("count", "at")] == [1, [0.75]]
        assert of(run, "torch.cos")["kind"] == "nonfinite"


def test_without_a_limit_a_few_ulps_are_measured_and_pass(planted, unlimited):
    for api, stage in (("paddle.exp", "forward"), ("torch.exp", "backward")):
        assert of(unlimited, api)["verdict"] == "pass"
        assert ulp(unlimited, api)[stage]["max"] == ulp(planted, api)[stage]["max"]


def test_what_was_not_measured_does_not_pass(unlimited):
    verdicts = {
        "torch.asinh": "crash",
        "torch.sinh": "error",
        "torch.log": "unchecked",
        "torch.cumsum": "skipped",
        "paddle.erf": "unsupported",
    }
    assert {api: of(unlimited, api)["verdict"] for api in verdicts} == verdicts
    assert "= 0.75" in of(unlimited, "torch.sinh")["message"]
    assert "--range" in of(unlimited, "torch.log")["message"]


def test_attributes_and_pairs(unlimited):
    assert ulp(unlimited, "torch.nn.functional.softplus")["forward"]["max"] < 0.51
    pairs = ulp(unlimited, "torch.atan2")
    assert (pairs["inputs"], pairs["exhaustive"]) == (14**2, True)
    assert len(pairs["forward"]["at"]) == 2 and pairs["backward"]["measured"] >= 2 * 14**2


def test_the_table_has_the_frameworks_side_by_side(planted):
    lines = planted.output.splitlines()
    assert ["paddle", "torch"] in [line.split() for line in lines]
    at = next(i for i, line in enumerate(lines) if line.startswith("exp in [1.2, 1.3]"))
    for stage, line in zip(("forward", "backward"), lines[at : at + 2], strict=True):
        figures = [f"{ulp(planted, api)[stage]['max']:.4g}" for api in ("paddle.exp", "torch.exp")]
        assert line.index(stage) < line.index(figures[0]) < line.rindex(figures[1])
    assert lines[at] in opdiff("show", planted.folder).stdout
    shown = opdiff("show", planted.folder, of(planted, "torch.cos")["id"]).stdout
    assert "wrong_nan: 1, as at 0.75 (is nan" in shown and "opdiff ulp 'torch.cos(" in shown


@pytest.mark.slow
def test_the_report_plots_the_error_against_the_input(planted):
    from playwright.sync_api import sync_playwright

    assert opdiff("report", planted.folder).returncode == 0
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        errors = []
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(f"{(planted.folder / 'report.html').as_uri()}#ulp")
        forward, backward = (
            page.locator("details", has_text="torch.sin").locator("figure").nth(i) for i in (0, 1)
        )
        worst = forward.locator("rect.wrong")
        assert worst.text_content() == "3 ulps at 0.75"
        # The bar from 0.5 to 1 lies left of that from 1 on, and is the taller.
        box, other = worst.bounding_box(), forward.locator("rect.mark").bounding_box()
        assert box["x"] < other["x"] and box["height"] > other["height"]
        assert backward.locator("rect.wrong").count() == 0 and errors == []


def test_scripts_fail_until_the_fault_is_cured(planted, unlimited, tmp_path):
    deaths = [of(unlimited, api)["id"] for api in ("torch.asinh", "torch.sinh")]
    for run, ids in ((planted, []), (unlimited, deaths)):
        done = opdiff("repro", run.folder, *ids, "--scripts", tmp_path)
        assert done.returncode == 0, done.stderr
    scripts = sorted(tmp_path.glob("*.py"))
    assert len(scripts) == 6
    results = run_scripts([(path, variables) for path in scripts for variables in ({}, CURED)])
    assert [status for status, _ in results] == [1, 0] * 6, results
    assert sum("ulps off" in output for _, output in results) == 3


def test_diff_shows_what_got_worse(unlimited, tmp_path):
    cured = sweep(tmp_path, *NARROW, *FAULTS, env=CURED)
    worse = opdiff("diff", cured.folder, unlimited.folder, "--all").stdout
    for stage in ("forward", "backward"):
        assert f"{stage}: the largest error in ulps is" in worse.partition("== grown error")[2]
    assert "== grown error" not in opdiff("diff", unlimited.folder, cured.folder).stdout


def test_a_search_climbs_to_a_narrow_fault(tmp_path):
    run = sweep(tmp_path, call("torch.atan", "float64"), "--forward-only", *FAULTS)
    found = ulp(run, "torch.atan")
    assert not found["exhaustive"] and len(found["forward"]["binades"]) > 4000
    assert found["forward"]["max"] > 0.999 * 2**20
    assert found["forward"]["at"][0] == pytest.approx(3.3, abs=1e-8)
    assert ">=" in run.output


def test_a_glob_finds_the_element_wise_functions(tmp_path):
    globs = ("paddle.*soft*", "torch.ops.sweeps.*", "torch.c[lu]*", "torch.Tensor.erfc*")
    run = sweep(tmp_path, *globs, "--dtype", "float32", "--range", "2,2", "--operands", 1, *FAULTS)
    assert {row["api"] for row in run.rows} == {
        *(f"paddle.nn.functional.soft{name}" for name in ("plus", "shrink", "sign")),
        "torch.ops.sweeps.scaled_cube",
        "torch.Tensor.erfc",
    }
    assert {row["verdict"] for row in run.rows} == {"pass"}


def stored_parts(folder):
    with suppress(sqlite3.Error), closing(sqlite3.connect(folder / "results.sqlite")) as store:
        for (text,) in store.execute("SELECT value FROM meta WHERE key LIKE 'sweep %'"):
            return json.loads(text)["parts"]
    return 0


def test_a_killed_sweep_goes_on_to_the_same_row(tmp_path):
    # The second part begins at 4.
    words = [call("torch.sqrt", "float32", "1,4.5"), "--forward-only", *FAULTS]
    whole = sweep(tmp_path / "whole", *words)
    folder = tmp_path / "killed"
    env = {**os.environ, "OPDIFF_TEST_WAIT": "1", "OPDIFF_PYTHON": shared_imports.python()}
    command = [EXECUTABLE, "ulp", *words, "--out", folder]
    with subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL) as running:
        while running.poll() is None and not (folder.exists() and stored_parts(folder)):
            time.sleep(0.05)
        running.send_signal(signal.SIGKILL)
    resumed = sweep(folder, *words)
    assert "Going on after 1 of 2 parts" in resumed.output and stored_parts(folder) == 0
    assert ulp(resumed, "torch.sqrt") == ulp(whole, "torch.sqrt")
    assert ulp(whole, "torch.sqrt")["inputs"] == 2**24 + 2**20 + 1


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ([], "no operator given"),
        (["torch.tanhh"], "did you mean torch.tanh"),
        (["torch.nothing*"], "no element-wise operator matches torch.nothing*"),
        (["torch.exp", "--range", "4,1"], "the lesser first"),
        (["torch.exp", "--range", "1"], "needs two numbers"),
        ([call("torch.exp", "float16"), "--range", "1e6,inf"], "float16 has no value in this"),
        (["torch.exp", "--dtype", "flaot32"], "flaot32"),
        (["torch.exp(Tensor([1],"], "--case:1:"),
        (["torch.exp", "--reference", "torch"], "exact value"),
    ],
)
def test_slips_are_refused_before_a_folder_is_made(words, complaint, tmp_path):
    done = opdiff("ulp", *words, "--out", tmp_path / "run")
    assert done.returncode == 2 and complaint in done.stderr, done.stderr
    assert not (tmp_path / "run").exists()
