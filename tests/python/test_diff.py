import re

import pytest
from runner import opdiff
from stores import call, make_store, row, tensor, timed


def verdicts(name, old, new, **columns):
    return row(call(name), old), row(call(name), new, **columns)


def errors(name, verdict, old, new):
    return tuple(row(call(name), verdict, tensors=[tensor(*one)]) for one in (old, new))


PRECISION = {"verdict": "mismatch", "kind": "precision"}
CHANGES = {
    "newly failing": [
        verdicts("broke", "pass", "mismatch"),
        verdicts("ported", "unsupported", "error"),
        (row(call("worse"), **PRECISION), row(call("worse"), "mismatch")),
        (None, row(call("added"), "crash")),
    ],
    "no longer checked": [
        verdicts("dropped", "pass", "unsupported"),
        verdicts("hidden", "mismatch", "unchecked"),
        verdicts("reference_died", "pass", "crash", side="reference"),
        verdicts("no_gradient", "pass", "pass", gradients_compared=0),
        (row(call("gone")), None),
    ],
    "grown error": [
        errors("drifts", "pass", (1e-7, 1e-7), (1e-5, 1e-5)),
        errors("spreads", "mismatch", (1, 1, 2), (1, 1, 90)),
    ],
    "slower": [(timed(call("slow"), 1e-3, 1e-5), timed(call("slow"), 2e-3, 1e-5))],
    "failing differently": [verdicts("milder", "crash", "error")],
    "fixed": [verdicts("mended", "mismatch", "pass")],
    "newly checked": [verdicts("arrived", "unsupported", "pass")],
    None: [
        verdicts("same", "pass", "pass"),
        verdicts("still", "mismatch", "mismatch"),
        verdicts("never", "unsupported", "invalid"),
        errors("rounds", "pass", (0, 0), (1e-7, 1e-7)),
        (timed(call("noisy"), 1e-3, 4e-4), timed(call("noisy"), 2e-3, 4e-4)),
        (timed(call("barely"), 1e-3), timed(call("barely"), 1.05e-3)),
    ],
}


def stores_of(folder, pairs):
    return [make_store(folder / str(i), filter(None, (p[i] for p in pairs))) for i in (0, 1)]


def test_each_change_lands_under_its_heading(tmp_path):
    done = opdiff("diff", *stores_of(tmp_path, [p for pairs in CHANGES.values() for p in pairs]))
    assert done.returncode == 1
    parts = re.split(r"^== (.*) ==$", done.stdout, flags=re.M)
    listed = {
        heading: set(re.findall(r"^\w{16} (\S+):", text, flags=re.M))
        for heading, text in zip(parts[1::2], parts[2::2], strict=True)
    }
    assert listed == {
        heading: {(old or new)["api"] for old, new in pairs}
        for heading, pairs in CHANGES.items()
        if heading
    }


@pytest.mark.parametrize(
    ("heading", "name"),
    [("no longer checked", "unchecked"), ("grown error", "grown"), ("slower", "slower")],
)
def test_other_changes_fail_only_on_request(tmp_path, heading, name):
    stores = stores_of(tmp_path, CHANGES[heading])
    assert opdiff("diff", *stores).returncode == 0
    assert opdiff("diff", *stores, "--fail-on", name).returncode == 1


@pytest.mark.parametrize(
    ("before", "status", "heading"),
    [("unsupported", 0, "newly failing, known"), ("pass", 1, "newly failing")],
)
def test_a_known_finding_fails_a_diff_only_where_the_case_had_passed(
    tmp_path, before, status, heading
):
    stores = stores_of(tmp_path, [verdicts("broke", before, "mismatch")])
    (tmp_path / "known.yaml").write_text("- {api: paddle.broke, reason: filed}")
    done = opdiff("diff", *stores, "--known", tmp_path / "known.yaml")
    assert done.returncode == status
    assert f"== {heading} ==" in done.stdout


def test_unrelated_runs_do_not_pass(tmp_path):
    done = opdiff("diff", *stores_of(tmp_path, [(row(call("abs")), row(call("cos")))]))
    assert done.returncode == 2
    assert "no case and check in common" in done.stderr
