"""The pytest plugin: docs/pytest.md. Loading it imports no framework, NumPy or native module."""

import argparse
from functools import partial

import pytest

from opdiff._check.session import DEFAULTS, LISTENERS
from opdiff._pytest_plugin.collector import Collector
from opdiff._pytest_plugin.courier import Courier


def _seed(text: str) -> int:
    if not text.isdecimal() or int(text) >= 1 << 62:
        raise argparse.ArgumentTypeError(f"expected a whole number below 2^62, got {text}")
    return int(text)


def _seconds(text: str) -> float:
    try:
        if float(text) > 0:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected a positive number of seconds, got {text}")


def pytest_addoption(parser: pytest.Parser) -> None:
    add = partial(parser.getgroup("opdiff", "opdiff.check").addoption, default=None)
    add("--opdiff-seed", type=_seed, metavar="N", help="Changes the variants' values (default: 0)")
    add("--opdiff-thorough", action="store_true", help="Try many more variants")
    add("--opdiff-budget", type=_seconds, metavar="SECONDS", help="For each check")
    add("--opdiff-isolate", action="store_true", help="Run each check in a process of its own")
    add("--opdiff-only", metavar="VARIANT", help="Try only the variant that a failure has named")
    add("--opdiff-out", metavar="DIR", help="Where results go (default: in pytest's cache)")


def pytest_configure(config: pytest.Config) -> None:
    usual = dict(vars(DEFAULTS))
    for name in usual:
        if (value := config.getoption(f"opdiff_{name}", None)) is not None:
            setattr(DEFAULTS, name, value)
    config.add_cleanup(lambda: vars(DEFAULTS).update(usual))

    courier = Courier(config)
    config.pluginmanager.register(courier, "opdiff-courier")
    # A session inside a test, as pytester runs, keeps its checks to itself.
    outer, LISTENERS[:] = LISTENERS[:], [courier.take]
    config.add_cleanup(lambda: LISTENERS.__setitem__(slice(None), outer))
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(Collector(config, courier), "opdiff-collector")
