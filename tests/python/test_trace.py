"""How `opdiff trace` starts, follows and outlives a program.

Most programs here import no framework, which takes seconds. They add to the journal directly.
"""

import os
import signal
import subprocess
import sys
import venv

import pytest
from runner import OPDIFF, opdiff

PRELUDE = """
import os, signal, sys, time
from _opdiff_trace.journal import Journal
journal = Journal(os.environ["PYTHONPATH"].split(":")[0])
def call(n, times=1):
    for _ in range(times):
        journal.add(f"\\ttorch.ones({n})")
"""
EARLIER = "torch.ones(9)  # 2 calls\n"


def trace(folder, *command, **options):
    done = opdiff("trace", "--", *command, cwd=folder, **options)
    return done, (folder / "trace.txt").read_text().splitlines()


def trace_code(folder, code):
    return trace(folder, sys.executable, "-c", PRELUDE + code)


def start(folder, code):
    command = [OPDIFF, "trace", "--", sys.executable, "-uc", PRELUDE + code]
    process = subprocess.Popen(
        command,
        cwd=folder,
        stdout=subprocess.PIPE,
        start_new_session=True,
        env={**os.environ, "TMPDIR": str(folder)},
    )
    assert process.stdout.readline() == b"ready\n"
    return process


def test_arguments_streams_and_status_are_the_programs(tmp_path):
    words = ["[1,2]", "", "--", "-o", "a b", "--help"]
    code = "import sys; print(sys.argv[1:], input(), sys.path); sys.exit(7)"
    command = [sys.executable, "-c", code, *words]
    done, lines = trace(tmp_path, *command, input="typed")
    plain = subprocess.run(command, input="typed", capture_output=True, text=True)
    assert (done.returncode, done.stdout, lines) == (7, plain.stdout, [])
    assert "No call was seen" in done.stderr


@pytest.mark.parametrize("death", [signal.SIGKILL, signal.SIGSEGV])
def test_counts_survive_the_programs_death(tmp_path, death):
    done, lines = trace_code(tmp_path, f"call(1, 3); call(2); os.kill(os.getpid(), {int(death)})")
    assert done.returncode == -death
    assert lines == ["torch.ones(1)  # 3 calls", "torch.ones(2)  # 1 call"]


def test_lines_survive_when_opdiff_is_killed_too(tmp_path):
    with start(tmp_path, "call(1, 3); print('ready'); time.sleep(60)") as process:
        os.killpg(process.pid, signal.SIGKILL)
    assert (tmp_path / "trace.txt").read_text() == "torch.ones(1)\n"


def test_a_signal_reaches_the_program_and_no_files_are_left(tmp_path):
    code = "signal.signal(15, lambda *_: (call(2), sys.exit(5))); print('ready'); time.sleep(60)"
    with start(tmp_path, code) as process:
        process.terminate()
    assert process.returncode == 5
    assert (tmp_path / "trace.txt").read_text() == "torch.ones(2)  # 1 call\n"
    assert os.listdir(tmp_path) == ["trace.txt"]


def test_a_forked_child_counts_only_its_own_calls(tmp_path):
    code = "call(1, 2)\nchild = os.fork()\ncall(1, 5000)\nos.wait() if child else os._exit(0)"
    assert trace_code(tmp_path, code)[1] == ["torch.ones(1)  # 10,002 calls"]


def test_memory_is_bounded_and_counts_stay_exact(tmp_path):
    code = """
import tracemalloc
tracemalloc.start()
for n in [*range(4000), 0]:
    call(f'"{n:010000}"')
print(tracemalloc.get_traced_memory()[1])
"""
    done, lines = trace_code(tmp_path, code)
    assert sum(map(len, lines)) > 40e6 > 4 * int(done.stdout)
    assert len(lines) == 4000 and lines[0].endswith("# 2 calls")


def test_a_line_that_does_not_parse_is_named_and_left_out(tmp_path):
    done, lines = trace_code(tmp_path, "call('Dtype(int3)', 2)")
    assert lines == ['# torch.ones(Dtype(int3))  # 2 calls, not written: unknown dtype "int3"']
    assert 'Not written: 2 calls\n       2  torch.ones: unknown dtype "int3"' in done.stderr


def test_a_wrapper_with_its_own_pythonpath_sitecustomize_and_interpreter(tmp_path):
    venv.create(tmp_path / "env")
    (tmp_path / "own").mkdir()
    (tmp_path / "own/sitecustomize.py").write_text("MARK = 'own'")
    (tmp_path / "own/train.py").write_text(
        PRELUDE + "import importlib.util, sitecustomize\ncall(1)\n"
        "print(sitecustomize.MARK, importlib.util.find_spec('opdiff'), os.environ['PATH'])"
    )
    path = f"{tmp_path}/env/bin:{os.environ['PATH']}"
    script = "export PYTHONPATH=own; python -m train"
    done, lines = trace(tmp_path, "sh", "-c", script, env={"PATH": path})
    assert done.stdout == f"own None {path}\n"
    assert lines == ["torch.ones(1)  # 1 call"]


def test_a_framework_that_cannot_be_traced_still_imports(tmp_path):
    (tmp_path / "torch.py").write_text("print('imported')")
    done, _ = trace(tmp_path, sys.executable, "-c", "import torch")
    assert (done.returncode, done.stdout) == (0, "imported\n")
    assert "torch: the tracer could not attach" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--", "./absent"], "cannot run ./absent"),
        (["-o", "absent/trace.txt", "--", "touch", "ran"], "cannot write absent/trace.txt"),
        (["touch", "ran"], "put -- before the program"),
    ],
)
def test_bad_usage_runs_nothing_and_keeps_the_earlier_trace(tmp_path, arguments, complaint):
    (tmp_path / "trace.txt").write_text(EARLIER)
    done = opdiff("trace", *arguments, cwd=tmp_path)
    assert done.returncode == 2 and complaint in done.stderr
    assert [file.read_text() for file in tmp_path.iterdir()] == [EARLIER]


def files_in(folder):
    return {file.name: file.read_text() for file in folder.iterdir() if file.is_file()}


@pytest.mark.parametrize(
    ("output", "text"),
    [("t.py", ""), ("t.py", "print(1)"), ("cases.txt", EARLIER + "torch.eye(2)")],
)
def test_the_output_is_never_the_program_or_a_users_file(tmp_path, output, text):
    (tmp_path / output).write_text(text)
    done = opdiff("trace", "-o", output, "--", sys.executable, "./t.py", cwd=tmp_path)
    assert (done.returncode, f"cannot write {output}" in done.stderr) == (2, True)
    assert files_in(tmp_path) == {output: text}


@pytest.mark.parametrize(
    ("code", "files"),
    [
        ("mistyped", {"trace.txt": EARLIER}),
        ("call(1)", {"trace.txt": "torch.ones(1)  # 1 call\n"}),
        ("call(1); mistyped", {"trace.txt": "torch.ones(1)  # 1 call\n", "trace.txt.old": EARLIER}),
    ],
)
def test_only_a_whole_trace_displaces_the_earlier_one(tmp_path, code, files):
    (tmp_path / "trace.txt").write_text(EARLIER)
    trace_code(tmp_path, code)
    assert files_in(tmp_path) == files


def test_the_earlier_trace_survives_when_opdiff_is_killed(tmp_path):
    (tmp_path / "trace.txt").write_text(EARLIER)
    with start(tmp_path, "call(1); print('ready'); time.sleep(60)") as process:
        os.killpg(process.pid, signal.SIGKILL)
    partial = f"trace.txt.{process.pid}.partial"
    assert files_in(tmp_path) == {"trace.txt": EARLIER, partial: "torch.ones(1)\n"}


def test_the_trace_follows_the_programs_own_output_in_a_stream(tmp_path):
    with open(tmp_path / "log", "w") as log:
        code = PRELUDE + "call(1); print('own')"
        subprocess.run([OPDIFF, "trace", "-o", "-", "--", sys.executable, "-c", code], stdout=log)
    assert files_in(tmp_path) == {"log": "own\ntorch.ones(1)  # 1 call\n"}


def test_a_python_from_the_path_keeps_its_virtual_environment(tmp_path):
    path = {"PATH": os.pathsep.join([os.path.dirname(sys.executable), os.defpath])}
    command = ["python", "-c", "import sys; print(sys.prefix)"]
    done = opdiff("trace", "-o", tmp_path / "trace.txt", "--", *command, env=path)
    assert done.stdout == f"{sys.prefix}\n"
