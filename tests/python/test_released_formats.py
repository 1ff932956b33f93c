"""What a release wrote must open, whole, in every later one. Add fixtures; never change one."""

import json
import shutil

import pytest
from runner import ROOT, export, opdiff

RELEASES = sorted((ROOT / "tests/fixtures").glob("format-*"))


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def release(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "release")


def rows_as_released(release):
    return [json.loads(text) for text in (release / "store.jsonl").read_text().splitlines()]


def assert_whole(folder, release):
    rows = {row["id"]: row for row in export(folder)}
    for released in rows_as_released(release):
        # A later release may add fields.
        assert {key: rows[released["id"]][key] for key in released} == released


def test_there_are_fixtures():
    assert RELEASES


def test_a_released_store_is_read_whole(release, tmp_path):
    store = release / "store"
    assert_whole(store, release)
    finding = next(row for row in rows_as_released(release) if row["tensors"])
    assert finding["api"] in opdiff("show", store, finding["id"]).stdout
    assert opdiff("diff", store, store).returncode == 0
    assert opdiff("report", store, "-o", tmp_path / "report.html").returncode == 0
    assert opdiff("merge", store, "--out", tmp_path / "merged").returncode == 1
    assert_whole(tmp_path / "merged", release)


def test_a_released_store_is_resumed(release):
    # A line that does not parse needs no framework, whose version may have moved on.
    command = ("run", "--case", "(", "--out", release / "store", "--device", "cpu")
    assert "seed was 7" in opdiff(*command).stderr
    assert opdiff(*command, "--seed", 7, "--known", release / "known.yaml").returncode == 1
    assert len(export(release / "store")) == len(rows_as_released(release)) + 1
    assert_whole(release / "store", release)


def test_the_verdicts_of_format_1_are_marked_and_never_stand_for_a_new_run(tmp_path):
    release = shutil.copytree(ROOT / "tests/fixtures/format-1", tmp_path / "release")
    store, before = release / "store", (release / "store/results.sqlite").read_bytes()
    assert {row["reference"] for row in export(store)} == {None}
    assert "An earlier release" in opdiff("show", store).stdout
    assert (store / "results.sqlite").read_bytes() == before

    (old,) = (r for r in export(store) if r["id"] == "cf9df97cd3287ae9")
    done = opdiff("run", "--case", old["case"], "--out", store, "--seed", 7, "--device", "cpu")
    assert "opdiff was an earlier release" in done.stdout
    (new,) = export(store)
    assert (new["id"], new["seconds"] != old["seconds"]) == (old["id"], True)
    assert "An earlier release" not in opdiff("show", store).stdout
    assert_whole(store / "earlier/1", release)


def test_a_released_recording_replays_and_ids_stay_the_same(release, tmp_path):
    done = opdiff("replay", "--from", release / "recordings", "--out", tmp_path / "replay")
    rows = export(tmp_path / "replay")
    assert len(rows) == len(list((release / "recordings").rglob("*.rec"))) > 0
    assert {row["verdict"] for row in rows} == {"pass"}, done.stdout
    assert any(row["gradients_compared"] for row in rows)

    released = rows_as_released(release)
    checks = ",".join({row["check"] for row in released})
    lines = "\n".join(row["case"] for row in released)
    opdiff("run", "-", "--check", checks, "--skip", "*", "--out", tmp_path / "ids", input=lines)
    assert {row["id"] for row in export(tmp_path / "ids")} == {row["id"] for row in released}


def test_a_recording_replays_though_its_record_has_changed(tmp_path):
    place = ROOT / "tests/fixtures/records-1"
    done = opdiff("replay", "--from", place, "--out", tmp_path)
    rows = export(tmp_path)
    assert len(rows) == len(list(place.rglob("*.rec"))) > 0
    assert {row["verdict"] for row in rows} == {"pass"}, done.stdout
    (focal,) = (row for row in rows if "focal" in row["api"])
    assert focal["message"] == "the recording has no gradient of label"
