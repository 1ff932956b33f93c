"""The package installs and runs outside the checkout."""

import os
import subprocess
import sys
import sysconfig
import zipfile

import pytest
from runner import ROOT, line


@pytest.mark.slow
def test_a_wheel_built_from_a_git_url_is_self_contained(tmp_path):
    # A repository of the working tree, so that uncommitted changes are tested too.
    source = tmp_path / "source.git"
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    git += [f"--git-dir={source}", f"--work-tree={ROOT}"]
    subprocess.run(["git", "init", "-q", "--bare", source], check=True)
    subprocess.run([*git, "add", "-A"], check=True, cwd=ROOT)
    subprocess.run([*git, "commit", "-qm", "Working tree"], check=True, cwd=ROOT)

    subprocess.run([sys.executable, "-m", "venv", tmp_path / "env"], check=True)
    pip = [tmp_path / "env/bin/pip", "-q"]
    # With the dev build's compiler, ccache has most of the objects.
    build = [*pip, "wheel", "--no-deps", "-w", tmp_path, f"git+file://{source}"]
    subprocess.run(build, check=True, env={"CC": "cc", "CXX": "c++", **os.environ})
    (wheel,) = tmp_path.glob("opdiff-*.whl")
    assert any("_lib/libhwy" in name for name in zipfile.ZipFile(wheel).namelist())
    subprocess.run([*pip, "install", wheel], check=True)
    installed = subprocess.check_output([pip[0], "freeze"], text=True)
    assert "torch" not in installed
    assert "paddle" not in installed

    # The frameworks come from the test's own environment, the way a user's own build would.
    environment = {**os.environ, "PYTHONPATH": sysconfig.get_path("purelib")}
    command = [tmp_path / "env/bin/opdiff", "run", "--case", line("paddle.tanh", "f32[9]")]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr

    # pytest finds the wheel's plugin by its entry point.
    command = [tmp_path / "env/bin/python", "-m", "pytest", "--help"]
    shown = subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)
    assert "--opdiff-seed" in shown
    with zipfile.ZipFile(wheel) as files:
        (entry_points,) = (name for name in files.namelist() if name.endswith("entry_points.txt"))
        assert "[pytest11]\nopdiff = opdiff._pytest_plugin" in files.read(entry_points).decode()
        assert "opdiff/py.typed" in files.namelist()
