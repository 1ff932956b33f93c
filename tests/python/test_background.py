"""Spare workers, and findings that are confirmed beside the run."""

import os

from runner import PLUGINS, line, run

from opdiff._frameworks.loaded import load_subjects
from opdiff._worker.rehearsal import rehearse


def test_one_worker_goes_on_in_its_process_while_a_finding_is_confirmed(tmp_path):
    lines = [line("paddle.seen.wrong", "f32[9]")]
    lines += [line("paddle.seen.waits", f"f32[{size}]") for size in (3, 2, 1)]
    flags = ("-j1", "--timeout", 60, "--plugin", PLUGINS / "processes_seen.py")
    done = run(tmp_path, lines, *flags, env={"OPDIFF_TEST_FOLDER": str(tmp_path)})
    assert [done[text]["verdict"] for text in lines] == ["mismatch", "pass", "pass", "pass"]
    first, second = dict.fromkeys((tmp_path / "wrong").read_text().split())
    assert set((tmp_path / "waits").read_text().split()) == {first} != {second}


def test_the_template_leaves_out_first_calls_that_would_end_it(monkeypatch):
    frameworks, calls = load_subjects(["torch"]), []
    subject = frameworks.subjects["torch"]
    monkeypatch.setattr(subject, "first_calls", lambda: [(calls.append, 1)])
    rehearse(frameworks)
    assert len(calls) == 2
    monkeypatch.setattr(
        subject, "first_calls", lambda: [(calls.append, 1), (lambda _: os._exit(9), 1)]
    )
    rehearse(frameworks)
    assert len(calls) == 2
