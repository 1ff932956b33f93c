"""A container's limits, as a real control group below the one that the tests run in."""

import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
from processes import wait_until
from runner import OPDIFF, PLUGINS, export, line

CASES = [line("paddle.sin", f"f32[{size}]") for size in (1, 2, 3)]


def own_group(controller):
    """Its folder, and whether it is of version 1."""
    entries = [text.split(":", 2) for text in Path("/proc/self/cgroup").read_text().splitlines()]
    for _, names, path in entries:
        if controller in names.split(","):
            return Path(f"/sys/fs/cgroup/{controller}{path}"), True
    return Path(f"/sys/fs/cgroup{entries[-1][2]}"), False


@contextmanager
def limited(controller, version1, version2):
    """Gives a function that runs cases under the limits."""
    parent, is_version1 = own_group(controller)
    group = parent / f"opdiff-test-{os.getpid()}"
    try:
        group.mkdir()
    except OSError as error:
        pytest.skip(f"cannot create a control group: {error}")

    def run(cases, *flags, **options):
        join = ["sh", "-c", 'echo $$ > "$0" && exec "$@"', group / "cgroup.procs"]
        command = [*join, OPDIFF, "run", "-", *flags]
        text = "\n".join(cases)
        return subprocess.run(command, input=text, capture_output=True, text=True, **options)

    try:
        for name, value in (version1 if is_version1 else version2).items():
            if not (group / name).exists():
                pytest.skip(f"a new control group has no {name}")
            (group / name).write_text(str(value))
        yield run
    finally:
        wait_until(lambda: not (group / "cgroup.procs").read_text())
        group.rmdir()


def memory_limit(size):
    return limited(
        "memory",
        {"memory.limit_in_bytes": size, "memory.swappiness": 0},
        {"memory.max": size, "memory.swap.max": 0},
    )


def test_cases_are_kept_within_the_memory_limit(tmp_path):
    large = line("paddle.tanh", "f32[100000000]")
    grows, unseen = (line(f"paddle.unruly.{name}", "f32[3]") for name in ("grows", "grows_unseen"))
    with memory_limit(1200 << 20) as run:
        done = run(
            [large, grows, unseen, *CASES], "--out", tmp_path, "--plugin", PLUGINS / "unruly.py"
        )
    assert done.returncode == 1, done.stderr
    assert done.stdout.startswith("6 cases, 1 worker\n")
    rows = {row["case"]: (row["verdict"], row["message"]) for row in export(tmp_path)}
    assert {rows[text][0] for text in CASES} == {"pass"}
    for text, verdict, cause in (
        (large, "skipped", "too large for this machine"),
        (grows, "oom", "grew to"),
        (unseen, "oom", "as the kernel does when memory runs out"),
    ):
        assert rows[text][0] == verdict
        assert cause in rows[text][1]


def test_a_limit_too_low_for_the_frameworks_is_named(tmp_path):
    with memory_limit(60 << 20) as run:
        done = run(CASES, "--out", tmp_path)
    assert done.returncode == 2
    assert "a worker could not start (the kernel killed it for lack of memory" in done.stderr


def test_the_cpu_quota_sets_the_number_of_workers(tmp_path):
    cases = [text.replace("paddle", "torch") for text in CASES]
    plans = []
    for quota in (-1, 100_000):
        version2 = f"{quota if quota > 0 else 'max'} 100000"
        with limited("cpu", {"cpu.cfs_quota_us": quota}, {"cpu.max": version2}) as run:
            plans.append(run(cases, cwd=tmp_path).stdout.splitlines()[0])
    if plans[0] == "3 cases, 1 worker":
        pytest.skip("this machine has room for only one worker anyway")
    assert plans[1] == "3 cases, 1 worker"
