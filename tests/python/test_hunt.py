"""opdiff hunt. tests/cpp/hunt_test.cpp has its decisions."""

import re

import pytest
from runner import FINDINGS, PLUGINS, export, line, opdiff

PLUGIN = ("--plugin", PLUGINS / "hunted.py")
CHECKS = ("--check", "accuracy,layout")


def hunt(folder, *words):
    return opdiff("hunt", *words, *PLUGIN, "--out", folder, "-j1")


def findings(rows, name):
    return [r for r in rows if r["api"] == f"torch.hunted.{name}" and r["verdict"] in FINDINGS]


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hunt")
    done = hunt(folder, "torch.hunted.*", *CHECKS)
    assert done.returncode == 1, done.stdout + done.stderr
    return folder, done.stdout, export(folder)


def test_it_finds_each_fault_by_its_check_and_values(whole):
    _, output, rows = whole
    assert not findings(rows, "clean")
    assert {r["verdict"] for r in findings(rows, "two_faults")} == {"crash", "mismatch"}
    assert {r["check"] for r in findings(rows, "ignores_strides")} == {"layout"}
    assert {r["kind"] for r in findings(rows, "drops_nan")} == {"nonfinite"}
    assert len({r["id"] for r in rows}) == len(rows)
    # The worst first, and then the table.
    causes = output[output.index("Findings by cause") :]
    assert causes.index("crash") < causes.index("mismatch") < causes.index("lacks_float64")


def test_a_cause_is_shrunk_to_a_line_that_was_never_generated(whole):
    folder, output, rows = whole
    smallest = line("torch.hunted.two_faults", "f32[33], twice=True")
    (row,) = (r for r in findings(rows, "two_faults") if "[33]" in r["case"])
    assert row["case"].replace("float64", "float32").replace(", )", ")") == smallest
    assert row["details"]["shrunk_from"] in {r["id"] for r in rows}
    assert row["case"] in output[output.index("Findings by cause") :]
    assert row["case"] in opdiff("show", folder, row["id"]).stdout


def test_known_accepts_a_hunts_causes_in_other_cases(whole, tmp_path):
    (tmp_path / "known.yaml").write_text(opdiff("known", whole[0]).stdout)
    flags = (*CHECKS, "--known", tmp_path / "known.yaml")
    done = hunt(tmp_path, "torch.hunted.two_faults", *flags, "--seed", "1")
    assert done.returncode == 0, done.stdout + done.stderr
    rows = findings(export(tmp_path), "two_faults")
    assert all(r["known"] and "shrunk_from" not in (r["details"] or {}) for r in rows)
    assert {r["verdict"] for r in rows} == {"crash", "mismatch"}


def test_shards_divide_the_lines_and_merge(whole, tmp_path):
    parts = [tmp_path / "1", tmp_path / "2"]
    for part in parts:
        done = hunt(part, "torch.hunted.clean", *CHECKS, "--shard", f"{part.name}/2")
        assert done.returncode == 0, done.stderr
    first, second = ({r["id"] for r in export(part)} for part in parts)
    assert not first & second
    assert first | second == {r["id"] for r in whole[2] if "clean" in r["api"]}
    assert "shard 2 of 2 is missing" in opdiff("merge", parts[0], "--out", tmp_path / "a").stderr
    assert opdiff("merge", *parts, "--out", tmp_path / "b").returncode == 0


def test_it_stops_in_a_hang_goes_on_from_there_and_run_completes_its_rows(tmp_path):
    flags = ("--check", "accuracy", "--minutes", "0.015")
    cut = hunt(tmp_path, "torch.endless.hang", "torch.endless.clean", *flags)
    assert cut.returncode == 2
    assert re.search(r"ran out before \d of its 2 APIs had a case", cut.stderr)
    before = set()
    for _ in range(2):
        done = hunt(tmp_path, "torch.endless.clean", *flags)
        assert done.returncode == 0, done.stderr
        cases = {r["case"] for r in export(tmp_path)}
        assert cases > before
        before = cases
    assert "stored verdicts" in done.stdout

    rows = (r for r in export(tmp_path) if r["message"] == "typical values only")
    row = next(r for r in rows if "[0" not in r["case"] and " 0" not in r["case"])
    opdiff("run", "--case", row["case"], *PLUGIN, "--values", "edge", "--out", tmp_path)
    (again,) = (r for r in export(tmp_path) if r["id"] == row["id"])
    assert "fills of edge values" in again["message"]


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["hunt"], "no API given"),
        (["hunt", "torch.abs", "--minutes", "0"], "--minutes: expected"),
        (["hunt", "--case", "torch.abs(1)"], "a hunt writes its own cases"),
        (["hunt", "torch.abs", "--known", "absent.yaml"], "absent.yaml"),
        (["run"], "opdiff hunt"),
    ],
)
def test_bad_usage_makes_no_folder(tmp_path, words, complaint):
    done = opdiff(*words, cwd=tmp_path)
    assert done.returncode == 2
    assert complaint in done.stderr
    assert not list(tmp_path.iterdir())
