"""The summary, show, known findings and the exports."""

import csv
import io
import shlex
import shutil
import sqlite3
import subprocess
from contextlib import closing
from xml.etree import ElementTree

import pytest
from runner import PLUGINS, export, line, opdiff, run
from stores import HOSTILE, MATRIX_ROWS, call, insert, make_store, row

FLAGS = ("--plugin", PLUGINS / "fault_for_reports.py", "--seed", "7", "-j1")
PASSING = [line("paddle.tanh", shape) for shape in ("f32[3]", "f32[4,5]", "f32[9]")]
WRONG = [line("paddle.tanh", shape) for shape in ("f64[4,5]", "f64[2]", "f64[7]")]
CRASHING = [line("paddle.tanh", shape) for shape in ("f32[2,2,2]", "f64[1,2,3]")]
RAISING = [line("paddle.tanh", shape) for shape in ("f32[2,2,2,2]", "f64[1,1,30,1]")]
LINES = PASSING + WRONG + RAISING + CRASHING


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    return run(tmp_path_factory.mktemp("real"), LINES, *FLAGS)


def resume(real, tmp_path, known, *flags):
    shutil.copytree(real.folder, tmp_path / "run", dirs_exist_ok=True)
    (tmp_path / "known.yaml").write_text(known)
    return run(tmp_path, LINES, *FLAGS, "--known", tmp_path / "known.yaml", *flags)


def test_the_summary_ranks_one_group_for_each_cause(real):
    summary = real.output.partition("Findings by cause")[2]
    assert [text[17:] for text in summary.splitlines() if "paddle.tanh: " in text] == [
        "paddle.tanh: crash in forward, 2 cases",
        "paddle.tanh: mismatch (value) in forward, 3 cases",
        "paddle.tanh: error in forward, 2 cases",
    ]
    assert f"{real[WRONG[1]]['id']} paddle.tanh: mismatch" in summary
    assert "all have float64 (none of 3 passing cases)" in summary
    assert "all have argument 1 of rank 3 or more (none of 3 passing cases)" in summary
    assert "7 findings in 3 groups" in summary


def test_show_gives_a_crash_with_its_stacks_and_its_group(real):
    text = opdiff("show", real.folder, real[CRASHING[0]]["id"][:8]).stdout
    for part in ("SIGSEGV", "native stack", "fault_for_reports.py", "Group of 2", CRASHING[1]):
        assert part in text


def test_the_rerun_command_repeats_the_finding(real, tmp_path):
    text = opdiff("show", real.folder, real[WRONG[0]]["id"]).stdout
    (command,) = (one.split(None, 1)[1] for one in text.splitlines() if one.startswith("  rerun"))
    assert opdiff(*shlex.split(command)[1:], "--out", tmp_path).returncode == 1
    assert export(tmp_path)[0]["message"] == real[WRONG[0]]["message"]


@pytest.mark.parametrize("what", ["paddle.nothing", "ffffffffffffffff"])
def test_show_names_what_it_cannot_find(real, what):
    done = opdiff("show", real.folder, what)
    assert done.returncode == 2
    assert what in done.stderr


def test_a_starting_file_accepts_the_run_and_the_reports_follow(real, tmp_path):
    again = resume(real, tmp_path, opdiff("known", real.folder, "--reason", "planted").stdout)
    assert again.status == 0
    assert "7 findings in 3 groups (7 known, 0 new)" in again.output
    assert "known: planted" in again.output
    assert "no longer matches" not in again.output
    assert {r["case"] for r in again.rows if r["known"]} == {*WRONG, *CRASHING, *RAISING}
    assert opdiff("known", again.folder, "--new").stdout == ""
    assert run(tmp_path, LINES, *FLAGS).status == 1


def test_other_findings_still_fail_and_stale_entries_are_named(real, tmp_path):
    known = (
        "- {api: 'paddle.tan*', kind: value, reason: planted}\n"
        "- {api: paddle.tanh, kind: shape, reason: mended}\n"
        "- {api: paddle.cos, reason: elsewhere}\n"
    )
    again = resume(real, tmp_path, known)
    assert again.status == 1
    assert "(3 known, 4 new)" in again.output
    assert "known.yaml:2 no longer matches (10 cases checked): mended" in again.output
    assert "known.yaml:3 no longer matches (no such case checked): elsewhere" in again.output


def test_a_bad_known_file_stops_the_run_before_it_makes_a_folder(tmp_path):
    (tmp_path / "known.yaml").write_text("- api: paddle.abs\n")
    done = opdiff("run", "--case", call("abs"), "--known", "known.yaml", cwd=tmp_path)
    assert (done.returncode, done.stderr) == (2, "opdiff: known.yaml:1: this entry has no reason\n")
    assert not (tmp_path / "runs").exists()


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    quoted = HOSTILE.replace('"', '\\"')
    rows = [
        row(call("abs", more=f'name="{quoted}"'), "error", message=f"{HOSTILE}\r\nsecond line"),
        row("=1+1", "invalid", stage="parse", api="", operator="", message="@SUM(A1)"),
        row(call("abs", 3), "mismatch"),
        row(call("abs", 4), "crash", side="reference", message="SIGSEGV"),
        row(call("abs", 5)),
    ]
    return make_store(tmp_path_factory.mktemp("hostile"), rows)


def test_csv_has_the_rows_of_jsonl_and_no_formula(hostile):
    text = opdiff("export", hostile, "--format", "csv").stdout
    table = list(csv.DictReader(io.StringIO(text)))
    rows = export(hostile)
    assert set(table[0]) == set(rows[0]) - {"details", "tensors"}
    assert [(r["id"], r["verdict"]) for r in table] == [(r["id"], r["verdict"]) for r in rows]
    assert table[2]["case"] == call("abs", 3)
    assert table[0]["message"].endswith("\nsecond line")
    assert (table[1]["case"], table[1]["message"]) == ("'=1+1", "'@SUM(A1)")


def test_junit_is_well_formed_and_adds_up(hostile):
    (suite,) = ElementTree.fromstring(opdiff("export", hostile, "--format", "junit").stdout)
    children = [[child.tag for child in case] for case in suite]
    assert children == [["error"], ["error"], ["failure"], ["skipped"], []]
    assert [suite.get(key) for key in ("tests", "failures", "errors", "skipped")] == [*"5121"]
    assert HOSTILE[:100] in suite[0][0].text


def test_markdown_keeps_text_in_code_spans(hostile):
    text = opdiff("export", hostile, "--format", "markdown").stdout
    assert "## opdiff: 2 findings in 2 groups" in text
    lines = [one for one in text.splitlines() if "<img" in one]
    assert len(lines) == 2
    assert all(one.startswith("   - `` ") and one.endswith(" ``") for one in lines)


def test_nothing_steers_the_terminal_or_the_shell(hostile, tmp_path):
    first = export(hostile)[0]
    for what in ((), ("paddle.*",), (first["id"],)):
        text = opdiff("show", hostile, *what).stdout
        assert "\\x1b[2J" in text
        assert not {"\x1b", "\x07"} & set(text)
    word = text.partition("opdiff run --case ")[2].splitlines()[0]
    echoed = subprocess.check_output(["bash", "-c", f"printf %s {word}"], cwd=tmp_path, text=True)
    assert echoed == first["case"]


def test_a_starting_file_survives_hostile_text(hostile, tmp_path):
    (tmp_path / "known.yaml").write_text(opdiff("known", hostile).stdout)
    assert "(2 known, 0 new)" in opdiff("show", hostile, "--known", tmp_path / "known.yaml").stdout


def test_a_starting_file_accepts_no_case_that_had_not_failed(tmp_path):
    failing = [row(call("pool", size, more="ceil_mode=True"), "mismatch") for size in range(1, 9)]
    before = make_store(tmp_path / "before", [*failing, row(call("pool"))])
    after = make_store(tmp_path / "after", [*failing, row(call("pool"), "mismatch")])
    (tmp_path / "known.yaml").write_text(opdiff("known", before).stdout)
    assert "(8 known, 1 new)" in opdiff("show", after, "--known", tmp_path / "known.yaml").stdout


@pytest.mark.parametrize(
    "slip",
    [
        row("paddle.abs(Tensor(", "invalid", stage="parse", message="expected ["),
        row(call("cumsun"), "unsupported", stage="parse", message="did you mean cumsum?"),
        row(call("cos"), "unchecked", "replay", details={"recording": "unusable"}, message="gone"),
    ],
    ids=["syntax", "name", "recording"],
)
def test_a_slip_is_named_in_every_report_unless_it_is_accepted(tmp_path, slip):
    folder = make_store(tmp_path / "run", [row(call("abs")), slip])
    merged = opdiff("merge", folder, "--out", tmp_path / "merged")
    assert merged.returncode == 2
    assert slip["case_text"] in merged.stderr
    for command in (["show"], ["export", "--format=markdown"], ["report", "-o-"]):
        assert slip["message"] in opdiff(*command, folder).stdout
    known = tmp_path / "known.yaml"
    known.write_text(f"- {{api: {slip['api']}, verdict: {slip['verdict']}, reason: meant}}")
    for flags, errors in (((), 1), (("--known", known), 0)):
        assert f'errors="{errors}"' in opdiff("export", folder, "--format=junit", *flags).stdout


def test_the_summary_gives_the_commonest_reasons(tmp_path):
    rows = [
        *(row(call(api), "unchecked", message=f"paddle.{api} has no reference") for api in "abc"),
        row(call("d"), "unchecked", message="nothing to compare"),
        *(row(call("e", n), "invalid", message=f"axis {n} is too large") for n in (3, 4)),
        row(call("f"), "unsupported", message="no kernel"),
    ]
    text = opdiff("show", make_store(tmp_path, rows)).stdout.partition("not judged\n")[2]
    assert [one.split(None, 2) for one in text.splitlines()[:4]] == [
        ["invalid", "2", "axis 3 is too large"],
        ["unsupported", "1", "no kernel"],
        ["unchecked", "3", "paddle.a has no reference"],
        ["unchecked", "1", "nothing to compare"],
    ]


def test_the_matrix_says_what_works_by_dtype_and_check(tmp_path):
    folder = make_store(tmp_path, MATRIX_ROWS)
    lines = opdiff("show", folder, "--matrix").stdout.splitlines()
    assert lines[3:8] == [
        "             i64 f16 f32 | ac la",
        "paddle.alone           = |  ?  =",
        "paddle.apca        -   X |  X",
        "paddle.askew   +   ~   X |  ~  X",
        "paddle.asvd            X |  X",
    ]
    assert "f32 float32 3 1" in [" ".join(one.split()) for one in lines]
    (tmp_path / "known.yaml").write_text("- {api: paddle.asvd, reason: filed}")
    text = opdiff("show", folder, "*svd", "--matrix", "--known", tmp_path / "known.yaml").stdout
    assert "paddle.asvd   k |  k" in text and "apca" not in text


def test_show_gives_every_symptom_of_a_cause_that_operators_share(tmp_path):
    first, second = (one for one in MATRIX_ROWS if one["verdict"] == "crash")
    text = opdiff("show", make_store(tmp_path, MATRIX_ROWS), second["id"]).stdout
    assert "Group of 2 cases: paddle.apca and 1 other operator: crash in forward" in text
    for one in (first, second):
        assert f"{one['id']} {one['api']}: crash in forward, 1 case" in text


def test_the_reference_reaches_every_report_and_survives_a_merge(tmp_path):
    finding = row(call("abs"), "mismatch", reference="third_party")
    opdiff("merge", make_store(tmp_path / "run", [finding]), "--out", tmp_path)
    assert export(tmp_path)[0]["reference"] == "third_party"
    assert "third_party" in opdiff("show", tmp_path, finding["id"]).stdout
    for command in (["export", "--format=csv"], ["report", "-o-"]):
        assert "third_party" in opdiff(*command, tmp_path).stdout


def test_a_report_replaces_only_a_report(hostile, tmp_path):
    (tmp_path / "cases.txt").write_text(call("abs"))
    assert opdiff("report", hostile, "-o", tmp_path / "cases.txt").returncode == 2
    assert (tmp_path / "cases.txt").read_text() == call("abs")
    for _ in range(2):
        assert opdiff("report", hostile, "-o", tmp_path / "page").returncode == 0


def test_a_store_can_be_read_while_it_is_written(tmp_path):
    make_store(tmp_path, [row(call("abs"), "mismatch")])
    with closing(sqlite3.connect(tmp_path / "results.sqlite")) as writer:
        pending = row(call("cos"), "mismatch")
        del pending["tensors"]
        insert(writer, "results", pending)
        for command in (["show"], ["known"], ["export"], ["report", "-o", "/dev/stdout"]):
            text = opdiff(*command, tmp_path).stdout
            assert "paddle.abs" in text
            assert "paddle.cos" not in text


def test_the_page_stays_small_however_many_causes_there_are(tmp_path):
    rows = [row(call(f"op{i}"), "error", message="<" * 4000) for i in range(1000)]
    assert opdiff("report", make_store(tmp_path, rows)).returncode == 0
    assert 4e6 < (tmp_path / "report.html").stat().st_size < 10e6


def test_the_rerun_command_restores_every_setting(tmp_path):
    flags = "--values edge --forward-only --perf-side subject --atol 0.5 --seed 3 --record-errors"

    def settings(folder):
        with closing(sqlite3.connect(folder / "results.sqlite")) as database:
            return database.execute("SELECT value FROM meta WHERE key = 'settings'").fetchone()

    opdiff("run", "--case", "(", "--out", tmp_path / "a", *flags.split())
    with closing(sqlite3.connect(tmp_path / "a/results.sqlite")) as database, database:
        database.execute("UPDATE results SET stage = 'forward', case_text = 'paddle.f()'")
    text = opdiff("show", tmp_path / "a", export(tmp_path / "a")[0]["id"]).stdout
    restored = text.partition("'paddle.f()' ")[2].splitlines()[0]
    opdiff("run", "--case", "(", "--out", tmp_path / "b", *restored.split())
    assert settings(tmp_path / "b") == settings(tmp_path / "a")
