"""Workers that flood their output, ignore SIGTERM, get killed or leave children."""

import os
import signal

import pytest
from processes import children, is_alive, running, wait_until
from runner import PLUGINS, line, run

UNRULY = ("--plugin", PLUGINS / "unruly.py")


def case(name, size=3):
    return line(f"paddle.unruly.{name}", f"f32[{size}]")


@pytest.fixture(scope="module")
def unruly(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unruly")
    names = ["floods_for_ever", "floods", "floods_and_aborts", "killed_nine_times", "kills_itself"]
    flags = (*UNRULY, "-j2", "--timeout", "4")
    return run(folder, map(case, names), *flags, env={"OPDIFF_TEST_FOLDER": str(folder)})


def test_a_flood_changes_no_verdict_and_only_its_end_is_kept(unruly):
    assert unruly[case("floods")]["verdict"] == "pass"
    aborted = unruly[case("floods_and_aborts")]
    assert aborted["verdict"] == "crash"
    assert aborted["message"].startswith("killed by SIGABRT")
    assert aborted["message"].endswith("noise\nlast words")
    assert len(aborted["message"]) < 3000
    assert len(unruly.output) < 10_000
    assert "\x1b" not in unruly.output


def test_an_endless_flood_that_ignores_sigterm_times_out(unruly):
    row = unruly[case("floods_for_ever")]
    assert row["verdict"] == "timeout"
    assert row["message"].startswith("still running after 4 seconds; stopped with SIGKILL")


def test_a_kill_is_not_taken_for_a_lack_of_memory(unruly):
    assert unruly[case("killed_nine_times")]["verdict"] == "pass"
    row = unruly[case("kills_itself")]
    assert row["verdict"] == "crash"
    assert "SIGKILL (Killed) in every attempt" in row["message"]


def test_children_die_with_their_worker_however_it_ends(tmp_path):
    file = tmp_path / "families"
    file.touch()

    def families(count):
        wait_until(lambda: file.read_text().count("\n") >= count)
        return [list(map(int, text.split())) for text in file.read_text().splitlines()]

    def wait_for_end(*ended):
        wait_until(lambda: not any(is_alive(pid) for family in ended for pid in family), 20)

    cases = [word for size in (1, 2) for word in ("--case", case("hangs_with_children", size))]
    environment = {**os.environ, "OPDIFF_TEST_FOLDER": str(tmp_path)}
    with running(*cases, "--out", tmp_path / "run", "-j2", *UNRULY, env=environment) as process:
        first, second = families(2)
        os.kill(first[0], signal.SIGKILL)
        wait_for_end(first)
        third = families(3)[2]
        assert all(map(is_alive, second + third))

        (template,) = children(process.pid)
        os.kill(template, signal.SIGKILL)
        wait_for_end(second, third)

        last = families(5)[3:]
        process.terminate()
        assert process.wait() == 130
        assert not any(is_alive(pid) for family in last for pid in family)
