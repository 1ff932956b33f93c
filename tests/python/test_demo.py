from runner import FINDINGS, ROOT, run


def test_the_demo_finds_exactly_the_faults_that_it_announces(tmp_path):
    clean, faulty = (ROOT / "examples/demo.txt").read_text().split("# Faults of Paddle")
    done = run(tmp_path, [clean, "#" + faulty])
    assert done.status == 1
    found = {row["case"] for row in done.rows if row["verdict"] in FINDINGS}
    assert found == set(faulty.splitlines()[1:])
    alone = [row for row in done.rows if row["reference"] == "subject"]
    assert [row["verdict"] for row in alone] == ["unchecked"] * 6
    assert sum(row["verdict"] == "pass" for row in done.rows) == len(done.rows) - len(found) - 8
