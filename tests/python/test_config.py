"""The config file and shell completion."""

import subprocess

import pytest
from runner import OPDIFF, opdiff
from stores import call, make_store, row


@pytest.fixture
def export_with(tmp_path):
    make_store(tmp_path / "run", [row(call("abs"))])

    def export(config, *flags):
        (tmp_path / "opdiff.yaml").write_text(config)
        return opdiff("export", "run", *flags, cwd=tmp_path)

    return export


def test_the_file_gives_defaults_and_says_so(export_with):
    done = export_with("run: {seed: 3}\nexport: {format: csv}")
    assert done.stdout.startswith("id,case,")
    assert done.stderr == "From opdiff.yaml: --format=csv\n"


@pytest.mark.parametrize("flag", ["--format=jsonl", "--no-config", "--config=/dev/null"])
def test_the_command_line_wins(export_with, flag):
    done = export_with("export: {format: csv}", flag)
    assert (done.stdout[:6], done.stderr) == ('{"id":', "")


@pytest.mark.parametrize(
    ("config", "complaint"),
    [
        ("export:\n  formt: csv", "opdiff.yaml:2: opdiff export has no option --formt"),
        ("export:\n  format: pdf", 'opdiff.yaml:2: format: "pdf" is not one of'),
        ("export:\n  format:", 'opdiff.yaml:2: "format" needs a value'),
        ("format: csv", 'opdiff.yaml:1: unknown section "format"'),
        ("run: {}\nrun: {}", 'opdiff.yaml:2: "run" is given twice'),
        ("- export", "opdiff.yaml:1: expected a section"),
        ("export: [", "opdiff.yaml:1: "),
        ("# Ours\rexport:\r  formt: csv\r", "opdiff.yaml:3: opdiff export has no option --formt"),
        ("export:\n\tformat: csv", "line 2 is indented with a tab"),
        ("export:\n\u00a0\u00a0format: csv", "opdiff.yaml:2: this line has a no-break"),
        ("export:\n  format:\u00a0csv", "line 2 has a no-break"),
        ("export:\n  format: csv\u00a0", "opdiff.yaml:2: this line has a no-break"),
    ],
)
def test_a_fault_in_the_file_is_named(export_with, config, complaint):
    done = export_with(config)
    assert (done.returncode, done.stdout) == (2, "")
    assert complaint in done.stderr


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("paddle.abs: [0,001]", "t.yaml:1: paddle.abs seems to have a decimal comma"),
        ("paddle.abs: [0,5]", "decimal comma"),
        ("paddle.abs: [0,1, 0,2]", "decimal comma"),
        ("# Ours\rpaddle.abs: [0, 1]\rpaddle.abs: [1, 0]", 't.yaml:3: "paddle.abs" is given twice'),
        ("manual_threshold_config:\npaddle.abs: [0, 1]", "paddle.abs must be indented under"),
        ("manual_threshold_config:\n\tpaddle.abs: [0, 1]", "line 2 is indented with a tab"),
        ("paddle.abs: [0,\u00a01]", "no-break"),
    ],
)
def test_a_threshold_is_never_misread(tmp_path, text, complaint):
    (tmp_path / "t.yaml").write_text(text)
    done = opdiff("run", "--case", "(", "--thresholds", "t.yaml", cwd=tmp_path)
    assert (done.returncode, complaint in done.stderr) == (2, True), done.stderr


def test_lists_and_switches_can_be_configured_and_overridden(tmp_path):
    config = "run: {check: [smoke, accuracy], bitwise: True, case: '(', out: here}"
    (tmp_path / "opdiff.yaml").write_text(config)
    assert "--bitwise cannot be combined" in opdiff("run", "--atol=1", cwd=tmp_path).stderr
    opdiff("run", "--atol=1", "--bitwise=false", cwd=tmp_path)
    assert len(opdiff("export", tmp_path / "here").stdout.splitlines()) == 2


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("exp", ["export"]),
        ("run --fail", ["--fail-on"]),
        ("run --check accuracy,smo", ["accuracy,smoke"]),
        ("export x --format j", ["jsonl", "junit"]),
        ("export x --format = c", ["csv"]),
        ("export x --format=c", ["--format=csv"]),
        ("run --known ''", []),
    ],
)
def test_bash_completes(words, expected, tmp_path):
    script = f"""
        source <("$0" completion bash)
        COMP_WORDS=("$0" {words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
        _opdiff; echo "${{COMPREPLY[@]}}"
    """
    output = subprocess.check_output(["bash", "-c", script, OPDIFF], text=True, cwd=tmp_path)
    assert output.split() == expected


def test_completing_never_runs_a_command(tmp_path):
    for command in opdiff("--complete", "").stdout.split():
        done = opdiff("--complete", command, "--hel", cwd=tmp_path)
        assert (done.returncode, done.stderr) == (0, "")
        assert done.stdout in ("--help\n", "")
    assert not list(tmp_path.iterdir())
