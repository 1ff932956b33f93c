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
    ],
)
def test_a_fault_in_the_file_is_named(export_with, config, complaint):
    done = export_with(config)
    assert (done.returncode, done.stdout) == (2, "")
    assert complaint in done.stderr


def test_lists_and_switches_can_be_configured_and_overridden(tmp_path):
    config = "run: {check: [smoke, accuracy], bitwise: true, case: '(', out: here}"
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
