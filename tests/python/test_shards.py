"""--shard and merge."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest
from processes import running, wait_until
from runner import PLUGINS, export, line, opdiff, verdicts
from stores import call, make_store, row

APIS = ("paddle.tanh", "paddle.planted.slightly_wrong", "paddle.no_such_api")
LINES = [line(api, f"f32[{size}]") for api in APIS for size in range(20, 32)]
# Spelled otherwise, but the same case.
REPEAT = LINES[0].replace("(", "( ", 1)
BAD_LINES = [f"paddle.broken({number}" for number in range(30)]


def edit_meta(folder, key, change):
    with closing(sqlite3.connect(folder / "results.sqlite")) as database, database:
        (text,) = database.execute("SELECT value FROM meta WHERE key = ?", [key]).fetchone()
        value = json.loads(text)
        change(value)
        database.execute("UPDATE meta SET value = ? WHERE key = ?", [json.dumps(value), key])


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shards")
    (folder / "cases.txt").write_text("\n".join([*LINES, REPEAT, BAD_LINES[0]]))
    command = ("run", folder / "cases.txt", "--plugin", PLUGINS / "faults.py", "-j1", "--out")
    assert opdiff(*command, folder / "whole").returncode == 1
    for number in (1, 2, 3):
        assert opdiff(*command, folder / str(number), "--shard", f"{number}/3").returncode == 1
    return folder


def quick_shard(folder, shard, *flags, lines=BAD_LINES):
    """No framework is imported for lines that do not parse."""
    opdiff("run", "-", "--out", folder, "--shard", shard, *flags, input="\n".join(lines))
    return folder


def test_the_merged_shards_equal_a_single_run(runs, tmp_path):
    parts = [runs / name for name in "123"]
    sizes = [len(export(part)) for part in parts]
    assert all(sizes)
    assert sum(sizes) == len(LINES) + 1
    done = opdiff("merge", *parts, "--out", tmp_path)
    assert done.returncode == 1, done.stderr
    assert verdicts(export(tmp_path)) == verdicts(export(runs / "whole"))
    assert any(r["tensors"] for r in export(tmp_path))

    again = opdiff("run", runs / "cases.txt", "--plugin", PLUGINS / "faults.py", "--out", tmp_path)
    assert "0 to do" in again.stdout


def test_a_missing_shard_is_named_and_can_be_added(runs, tmp_path):
    done = opdiff("merge", runs / "1", runs / "3", "--out", tmp_path)
    assert done.returncode == 2
    assert "shard 2 of 3 is missing" in done.stderr
    assert len(export(tmp_path)) == len(export(runs / "1")) + len(export(runs / "3"))
    assert "shard 2 of 3 is missing" in opdiff("export", tmp_path, "--format=junit").stdout
    assert "incomplete" not in opdiff("show", runs / "1").stdout
    assert opdiff("merge", runs / "2", runs / "1", tmp_path, "--out", tmp_path).returncode == 1
    assert verdicts(export(tmp_path)) == verdicts(export(runs / "whole"))


def test_other_framework_versions_are_refused(runs, tmp_path):
    other = shutil.copytree(runs / "2", tmp_path / "other")
    edit_meta(other, "environment", lambda value: value["versions"].update(paddle="0.1"))
    done = opdiff("merge", runs / "1", other, runs / "3", "--out", tmp_path / "out")
    assert done.returncode == 2
    assert f'and "0.1" in {other}' in done.stderr
    assert not (tmp_path / "out").exists()


def test_other_settings_are_refused_in_the_target_too(tmp_path):
    first = quick_shard(tmp_path / "a", "1/2")
    second = quick_shard(tmp_path / "b", "2/2", "--seed", 7)
    before = export(first)
    for arguments in ((first, second, "--out", tmp_path / "out"), (second, "--out", first)):
        done = opdiff("merge", *arguments)
        assert done.returncode == 2
        assert f"7 in {second}" in done.stderr
        assert "seed is" in done.stderr
    assert export(first) == before


def test_a_shard_that_was_stopped_is_no_whole_one(tmp_path):
    lines = [line("paddle.planted.slow", f"f32[{size}]") for size in range(1, 2000)]
    (tmp_path / "cases.txt").write_text("\n".join(lines))
    flags = ("--shard", "1/1", "--plugin", PLUGINS / "faults.py", "-j1")
    with running(tmp_path / "cases.txt", "--out", tmp_path / "run", *flags):
        wait_until(lambda: opdiff("export", tmp_path / "run").stdout)
    done = opdiff("merge", tmp_path / "run", "--out", tmp_path / "out")
    assert done.returncode == 2
    assert "shard 1 of 1 is unfinished" in done.stderr


def test_gaps_are_listed_as_ranges(tmp_path):
    parts = [quick_shard(tmp_path / str(number), f"{number}/8") for number in (2, 6)]
    done = opdiff("merge", *parts, "--out", tmp_path / "out")
    assert "shards 1, 3-5, 7-8 of 8 are missing" in done.stderr


@pytest.mark.parametrize("change", [{"lines": BAD_LINES[1:]}, {"flags": ("--check", "smoke")}])
def test_shards_of_different_runs_do_not_make_a_whole(tmp_path, change):
    first = quick_shard(tmp_path / "a", "1/2")
    second = quick_shard(
        tmp_path / "b", "2/2", *change.get("flags", ()), lines=change.get("lines", BAD_LINES)
    )
    done = opdiff("merge", first, second, "--out", tmp_path / "out")
    assert done.returncode == 2
    assert "cut from different cases or checks" in done.stderr


def test_a_deleted_line_leaves_the_merged_run_too(tmp_path):
    for lines in (BAD_LINES, BAD_LINES[10:]):
        (tmp_path / "cases.txt").write_text("\n".join(lines))
        for number in "12":
            opdiff("run", "cases.txt", "--shard", f"{number}/2", "--out", number, cwd=tmp_path)
        done = opdiff("merge", "1", "2", "--out", "out", cwd=tmp_path)
        assert "incomplete" not in done.stderr
        assert sorted(r["case"] for r in export(tmp_path / "out")) == sorted(lines)


def test_a_whole_run_makes_up_for_a_missing_shard(tmp_path):
    (tmp_path / "cases.txt").write_text("\n".join(BAD_LINES))
    opdiff("run", "cases.txt", "--shard", "1/2", "--out", "1", cwd=tmp_path)
    assert "incomplete" in opdiff("merge", "1", "--out", "out", cwd=tmp_path).stderr
    assert "incomplete" not in opdiff("run", "cases.txt", "--out", "out", cwd=tmp_path).stderr


def test_an_empty_shard_says_so_and_counts_as_done(tmp_path):
    runs = [
        opdiff("run", "--case", "(", "--shard", f"{number}/2", "--out", tmp_path / str(number))
        for number in (1, 2)
    ]
    assert sum("none of them belongs to this shard" in done.stderr for done in runs) == 1
    done = opdiff("merge", tmp_path / "1", tmp_path / "2", "--out", tmp_path / "out")
    assert "incomplete" not in done.stderr
    assert len(export(tmp_path / "out")) == 1


def test_a_finding_outranks_a_pass_and_a_pass_an_exclusion(tmp_path):
    a = make_store(tmp_path / "a", [row(call("sin")), row(call("cos"), "skipped", excluded=1)])
    b = make_store(tmp_path / "b", [row(call("sin"), "mismatch"), row(call("cos"))])
    for name, order in (("ab", (a, b)), ("ba", (b, a))):
        done = opdiff("merge", *order, "--out", tmp_path / name)
        assert done.returncode == 1
        assert "disagree on 1 verdict" in done.stdout
        found = {r["api"]: r["verdict"] for r in export(tmp_path / name)}
        assert found == {"paddle.sin": "mismatch", "paddle.cos": "pass"}


def test_a_shard_that_ran_again_replaces_its_merged_rows(tmp_path):
    for name, verdict, status in (("old", "timeout", 1), ("new", "pass", 0)):
        part = make_store(tmp_path / name, [row(call("sin"), verdict)])
        assert opdiff("merge", part, "--out", tmp_path / "out").returncode == status
    assert [r["verdict"] for r in export(tmp_path / "out")] == ["pass"]


@pytest.mark.parametrize("text", ["0/3", "4/3", "1", "1/0", "-1/2", "a/b", "1/2/3", "1.5/2", ""])
def test_a_bad_shard_is_refused(tmp_path, text):
    done = opdiff("run", "--case", "(", "--shard", text, "--out", tmp_path / "run")
    assert done.returncode == 2
    assert "--shard" in done.stderr
    assert not (tmp_path / "run").exists()
