"""What a second run into the same folder keeps, and what a run that was stopped looks like."""

import json
import shutil
import sqlite3
from contextlib import closing
from xml.etree import ElementTree

import pytest
from processes import running, wait_until
from runner import export, line, opdiff, run

PLUGIN = """
import os, time
import helper
from opdiff import op

op("torch.mine.good", lambda x: x + x, invoke=lambda x: x * helper.FACTOR)
op("torch.mine.bad", lambda x: x + x, invoke=lambda x: x * 3)
NAP = float(os.getenv("NAP", 0))
op("torch.mine.slow", lambda x: x + x, invoke=lambda x: time.sleep(NAP) or x * 2)
"""
GOOD, BAD, SLOW = (line(f"torch.mine.{name}", "f32[3]") for name in ("good", "bad", "slow"))
# They get their verdicts without the import of a framework.
SLIPS = [f"torch.sin({number}" for number in range(4)]


def write_plugin(folder):
    (folder / "plugin.py").write_text(PLUGIN)
    (folder / "helper.py").write_text("FACTOR = 2")
    return "--plugin", folder / "plugin.py", "-j1"


def cases_in(folder):
    return sorted(row["case"] for row in export(folder))


def junit_errors(folder):
    (suite,) = ElementTree.fromstring(opdiff("export", folder, "--format", "junit").stdout)
    errors = [error.get("message") for error in suite.iter("error")]
    assert int(suite.get("errors")) == len(errors)
    return errors


def test_the_loop_of_editing_and_running_again(tmp_path):
    flags = write_plugin(tmp_path)
    first = run(tmp_path, [GOOD, BAD], *flags)
    assert (first.status, first[GOOD]["verdict"]) == (1, "pass")

    (tmp_path / "unrelated.py").write_text("# Nothing imports this.")
    shorter = run(tmp_path, [GOOD], *flags)
    assert (shorter.status, shorter.rows) == (0, [first[GOOD]])
    assert "Dropped 1 verdict" in shorter.output
    assert "Nothing to do" in shorter.output

    (tmp_path / "helper.py").write_text("FACTOR = 2 +")
    assert opdiff("run", tmp_path / "cases.txt", "--out", first.folder, *flags).returncode == 2
    (error,) = junit_errors(first.folder)
    assert "may be those of other cases or code" in error

    (tmp_path / "helper.py").write_text("FACTOR = 2.5")
    broken = run(tmp_path, [GOOD], *flags)
    assert (broken.status, broken[GOOD]["verdict"]) == (1, "mismatch")
    assert "helper.py has changed" in broken.output
    assert export(first.folder / "earlier/1") == shorter.rows
    compared = opdiff("diff", first.folder / "earlier/1", first.folder)
    assert compared.returncode == 1
    assert "helper.py has changed" in compared.stdout
    assert "incomplete" not in compared.stdout


def test_what_a_limit_held_back_runs_once_the_limit_is_raised(tmp_path):
    flags = write_plugin(tmp_path)
    large = line("torch.mine.good", "f32[6000000]")
    low = run(tmp_path, [large, SLOW], *flags, "--memory=0.07", "--timeout=1", env={"NAP": "99"})
    assert (low[large]["verdict"], low[SLOW]["verdict"]) == ("skipped", "timeout")
    high = run(tmp_path, [large, SLOW], *flags, "--memory=4")
    assert [row["verdict"] for row in high.rows] == ["pass", "pass"]


def test_a_line_leaves_with_its_last_file_and_other_inputs_stay(tmp_path):
    a, b, out = tmp_path / "a.txt", tmp_path / "b.txt", tmp_path / "run"
    a.write_text("\n".join(SLIPS[:3]))
    b.write_text("\n".join(SLIPS[2:]))
    opdiff("run", a, b, "--out", out, "--check", "accuracy,smoke")
    a.write_text(SLIPS[0])
    done = opdiff("run", a, "--out", out)
    assert "Also counted: 5 stored verdicts" in done.stdout
    assert cases_in(out) == sorted([SLIPS[0], *SLIPS[2:]] * 2)

    moved = shutil.copytree(tmp_path, tmp_path / "moved")
    (moved / "b.txt").write_text(SLIPS[3])
    opdiff("run", "b.txt", "--out", "run", cwd=moved)
    assert cases_in(moved / "run") == sorted([SLIPS[0], SLIPS[3]] * 2)


def test_a_corrected_slip_on_the_command_line_is_forgotten(tmp_path):
    for text in SLIPS[:2]:
        opdiff("run", "--case", text, "--out", tmp_path)
    assert cases_in(tmp_path) == [SLIPS[1]]


def test_fresh_takes_other_settings_and_loses_nothing(tmp_path):
    command = ("run", "-", "--out", tmp_path)
    opdiff(*command, input=SLIPS[0])
    assert "add --fresh" in opdiff(*command, "--seed=1", input=SLIPS[1]).stderr
    for number in (1, 2):
        done = opdiff(*command, f"--seed={number}", "--fresh", input=SLIPS[number])
        assert f"earlier/{number}" in done.stdout
    folders = (tmp_path / "earlier/1", tmp_path / "earlier/2", tmp_path)
    assert [cases_in(folder) for folder in folders] == [[text] for text in SLIPS[:3]]


@pytest.fixture(scope="module")
def killed(tmp_path_factory):
    """One verdict of three is stored."""
    folder = tmp_path_factory.mktemp("killed")
    (folder / "cases.txt").write_text("\n".join([GOOD, SLOW, BAD]))
    arguments = (folder / "cases.txt", "--out", folder / "run", *write_plugin(folder))
    with running(*arguments, prefix=["env", "NAP=999"]) as process:
        wait_until(lambda: opdiff("export", folder / "run").stdout)
        process.kill()
    return folder / "run"


@pytest.mark.parametrize(
    "command",
    [
        ["show"],
        ["known"],
        ["export"],
        ["export", "--format=csv"],
        ["export", "--format=junit"],
        ["export", "--format=markdown"],
        ["report", "-o", "-"],
    ],
    ids=" ".join,
)
def test_every_report_says_what_a_killed_run_lacks(killed, command):
    done = opdiff(*command, killed)
    is_table = command in (["known"], ["export"], ["export", "--format=csv"])
    assert "2 of 3 verdicts are missing" in (done.stderr if is_table else done.stdout)


def test_ci_does_not_go_green_on_a_killed_run(killed, tmp_path):
    assert len(junit_errors(killed)) == 1
    for command in (["diff", killed, killed], ["merge", killed, "--out", tmp_path]):
        done = opdiff(*command)
        assert done.returncode == 2
        assert "2 of 3 verdicts are missing" in done.stderr
    assert len(junit_errors(tmp_path)) == 1


def test_a_run_of_other_cases_does_not_hide_the_gap(killed, tmp_path):
    out = shutil.copytree(killed, tmp_path / "run")
    done = opdiff("run", "--case", "(", "--out", out, "--plugin", killed.parent / "plugin.py")
    assert "2 of 4 verdicts are missing" in done.stderr


def test_a_rebuilt_framework_is_told_from_the_old_one_in_a_merge(killed, tmp_path):
    rebuilt = shutil.copytree(killed, tmp_path / "rebuilt")
    with closing(sqlite3.connect(rebuilt / "results.sqlite")) as database, database:
        (text,) = database.execute("SELECT value FROM meta WHERE key = 'environment'").fetchone()
        environment = json.loads(text)
        assert {"opdiff", "torch", "helper.py"} <= set(environment["code"])
        environment["code"]["torch"] = "0" * 16
        database.execute(
            "UPDATE meta SET value = ? WHERE key = 'environment'", [json.dumps(environment)]
        )
    out = tmp_path / "out"
    assert "torch is not the same" in opdiff("merge", killed, rebuilt, "--out", out).stderr
    opdiff("merge", killed, "--out", out)
    assert "Starting afresh: torch has changed" in opdiff("merge", rebuilt, "--out", out).stdout
