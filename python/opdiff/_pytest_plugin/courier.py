"""Puts each check's summary on its test's report, which pytest-xdist carries to the controller."""

import json
import os
import shlex
import sys
from dataclasses import asdict
from typing import Any

import pytest

from opdiff._check.results import Summary
from opdiff._check.session import DEFAULTS

ATTRIBUTE = "opdiff_checks"


class Courier:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._test = ""
        self._path = config.rootpath
        self._waiting: list[str] = []

    def _command(self) -> str:
        path = os.path.relpath(self._path, self._config.invocation_params.dir)
        words = ["pytest", "".join([path, *self._test.partition("::")[1:]])]
        words += [f"--opdiff-seed={DEFAULTS.seed}"] * (DEFAULTS.seed != 0)
        return shlex.join(words + ["--opdiff-thorough"] * DEFAULTS.thorough)

    def take(self, summary: Summary) -> None:
        check = {
            "test": self._test,
            "command": self._command(),
            "framework": summary.framework,
            "version": str(getattr(sys.modules.get(summary.framework), "__version__", "")),
            "passed": sum(summary.passed.values()),
            "remarks": repr(summary) * bool(summary.notes or summary.declined or summary.left_out),
            "rows": list(map(asdict, summary.rows)),
        }
        # A kernel's complaint may hold what UTF-8 cannot.
        text = json.dumps(check, ensure_ascii=False)
        self._waiting.append(text.encode(errors="replace").decode())

    def hand_over(self) -> list[str]:
        waiting, self._waiting = self._waiting, []
        return waiting

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        self._test, self._path = item.nodeid, item.path

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        self._test, self._path = collector.nodeid, collector.path

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self) -> Any:
        outcome = yield
        if self._waiting and outcome.excinfo is None:
            setattr(outcome.get_result(), ATTRIBUTE, self.hand_over())
