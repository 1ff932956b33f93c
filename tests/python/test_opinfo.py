"""`opdiff generate --opinfo`. Importing OpInfo takes seconds, so there are few calls."""

from runner import opdiff, run


def test_the_samples_become_legal_lines(tmp_path):
    names = ["torch.where", "torch.Tensor.mT", "torch.linalg.cholesk*", "torch.masked.amax"]
    done = opdiff("generate", "--opinfo", *names, "-n", 6, "--seed", 3)
    assert done.returncode == 0, done.stderr
    assert done.stderr == "opdiff: no line can say a sample of torch.masked.amax\n"
    lines = done.stdout.splitlines()
    apis = [*names[:2], "torch.linalg.cholesky", "torch.linalg.cholesky_ex"]
    assert [line.partition("(")[0] for line in lines] == [api for api in apis for _ in range(6)]
    # OpInfo's wrapper takes the condition second.
    assert all('"bool"' in line.partition(", Tensor")[0] for line in lines[:6])
    rows = run(tmp_path, lines, "--forward-only").rows
    assert [row["verdict"] for row in rows] == ["pass"] * len(lines)


def test_a_missing_package_is_named(tmp_path):
    (tmp_path / "expecttest.py").write_text("raise ModuleNotFoundError(name='expecttest')")
    done = opdiff("generate", "--opinfo", "torch.add", env={"PYTHONPATH": str(tmp_path)})
    assert (done.returncode, done.stdout) == (2, "")
    assert "PyTorch's OpInfo needs expecttest: pip install expecttest" in done.stderr


def test_the_other_sources_of_lines_are_refused():
    done = opdiff("generate", "--opinfo", "torch.add", "--big")
    assert done.returncode == 2
    assert "--opinfo takes neither --big nor --plugin" in done.stderr
