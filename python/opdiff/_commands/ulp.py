"""Gives `opdiff ulp` its case lines: src/cli/ulp_command.cpp. It answers in the file that asks."""

import json
import os
import warnings
from pathlib import Path
from typing import Any

from opdiff._base.refusal import Refusal, SetUpError
from opdiff._frameworks.loaded import load_subjects
from opdiff._frameworks.registry import DEFAULT, FRAMEWORKS, installed
from opdiff._records.record import full_name


def _is_glob(name: str) -> bool:
    return any(mark in name for mark in "*?[")


def _lines(names: list[str], plugins: list[str]) -> list[dict[str, Any]]:
    names = [name if _is_glob(name) else full_name(name) for name in names]
    roots = {DEFAULT if name.startswith("custom.") else name.partition(".")[0] for name in names}
    subjects = load_subjects(roots if roots <= FRAMEWORKS.keys() else [*roots, *installed()])
    # Only now is PyTorch known to be there.
    from opdiff._catalogue.catalogue import Catalogue
    from opdiff._catalogue.element_wise import line_for, lines_matching

    catalogue = Catalogue(subjects, plugins)
    warnings.simplefilter("ignore")
    found = []
    for name in names:
        is_glob = _is_glob(name)
        lines = lines_matching(catalogue, name) if is_glob else [line_for(catalogue, name)]
        if not lines:
            raise SetUpError(f"no element-wise operator matches {name}")
        found += [{"line": line, "by_glob": is_glob} for line in lines]
    return found


def main(arguments: list[str]) -> int:
    exchange = Path(arguments[0])
    warnings.simplefilter("ignore")
    answer: dict[str, Any]
    try:
        answer = {"lines": _lines(**json.loads(exchange.read_text()))}
    except (Refusal, SetUpError) as error:
        answer = {"problem": str(error)}
    exchange.write_text(json.dumps(answer))
    # The frameworks' exit handlers are slow.
    os._exit(0)
