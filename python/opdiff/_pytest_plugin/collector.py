"""Stores a session's checks as they arrive, and sums them up at its end."""

import json
import os
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from opdiff._check.session import DEFAULTS
from opdiff._pytest_plugin.courier import ATTRIBUTE, Courier

if TYPE_CHECKING:
    from opdiff._native import SessionStore

_MOST_REMARKS = 10


class Collector:
    def __init__(self, config: pytest.Config, courier: Courier) -> None:
        self._config, self._courier = config, courier
        self._folder: Path | None = None
        self._store: SessionStore | None = None
        self._problem = ""
        """Why the store lacks some of the session."""
        self._lost_worker = False
        self._checks = self._passed = 0
        self._remarks: list[str] = []

    def _open(self, folder: Path, keeps_only_last: bool) -> None:
        from opdiff._native import SessionStore

        self._store = SessionStore(folder, DEFAULTS.seed, keeps_only_last)
        self._folder = folder

    def pytest_sessionstart(self) -> None:
        given = self._config.getoption("opdiff_out")
        if given and not self._config.getoption("collectonly"):
            try:
                self._open(self._config.invocation_params.dir / given, keeps_only_last=False)
            except RuntimeError as error:
                raise pytest.UsageError(f"--opdiff-out: {error}") from None

    def _keep(self, check: dict[str, Any]) -> None:
        # Only now, so that a session without checks leaves nothing behind.
        if self._store is None and (cache := getattr(self._config, "cache", None)):
            self._open(cache.mkdir("opdiff"), keeps_only_last=True)
        if self._store is not None:
            self._store.note_version(check["framework"], check["version"])
            self._store.add(check["rows"], check["test"], check["command"])

    def _receive(self, texts: list[str]) -> None:
        for check in map(json.loads, texts):
            self._checks += 1
            self._passed += check["passed"]
            if check["remarks"]:
                self._remarks.append(f"{check['test']}: {check['remarks']}")
            try:
                if not self._problem and not self._config.getoption("collectonly"):
                    self._keep(check)
            except (OSError, RuntimeError) as error:
                # The tests' own verdicts stand without a store.
                self._problem = str(error)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._receive(vars(report).pop(ATTRIBUTE, []))

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, error: object) -> None:
        self._lost_worker |= error is not None

    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        self._receive(self._courier.hand_over())
        ended = exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED)
        cut = session.shouldstop or session.shouldfail or self._lost_worker or self._problem
        # Dropping it releases the folder's lock.
        store, self._store = self._store, None
        try:
            if store is not None:
                store.finish(ended and not cut)
        except RuntimeError as error:
            self._problem = str(error)
        if self._problem and self._config.getoption("opdiff_out"):
            session.exitstatus = session.exitstatus or pytest.ExitCode.INTERNAL_ERROR

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if not self._checks:
            return
        terminalreporter.section("opdiff")
        most = None if self._config.getoption("verbose") > 0 else _MOST_REMARKS
        lines = sorted(self._remarks)[:most]
        if hidden := len(self._remarks) - len(lines):
            lines.append(f"-v shows the remarks on {hidden} more")
        checks = f"{self._checks} check{'s' * (self._checks != 1)}"
        lines.append(f"{checks}; {self._passed:,} variants passed; seed {DEFAULTS.seed}")
        if self._problem:
            lines.append(f"The results were not stored: {self._problem}")
        elif self._folder:
            folder = shlex.quote(os.path.relpath(self._folder, self._config.invocation_params.dir))
            lines.append(f"For the results: opdiff show {folder}, or opdiff report {folder}")
        for line in lines:
            terminalreporter.line(line)
