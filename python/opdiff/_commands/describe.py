"""Describes APIs to the generator: `describe_apis` in src/generate/description.h."""

import json
import os
import sys
import warnings
from fnmatch import fnmatchcase
from typing import Any

from opdiff._base.refusal import SetUpError
from opdiff._frameworks.loaded import load_subjects
from opdiff._frameworks.registry import FRAMEWORKS, REFERENCE, installed
from opdiff._records.record import full_name

_ANSWER = 3


def in_full(pattern: str) -> str:
    root = pattern.partition(".")[0]
    is_open = root not in FRAMEWORKS and any(fnmatchcase(name, root) for name in FRAMEWORKS)
    return pattern if is_open or pattern.startswith("*") else full_name(pattern)


def _answer(patterns: list[str], plugins: list[str]) -> dict[str, Any]:
    patterns = list(map(in_full, patterns))
    roots = {pattern.partition(".")[0] for pattern in patterns}
    named = [name for name in FRAMEWORKS if name in roots]
    # Importing a framework is most of the time that this takes.
    others = installed() if plugins or not roots <= FRAMEWORKS.keys() else []
    try:
        subjects = load_subjects(list(dict.fromkeys([*named, *others])) or [REFERENCE])
        # Only now is PyTorch known to be there.
        from opdiff._catalogue.catalogue import Catalogue
        from opdiff._catalogue.describing import Describer

        describer = Describer(Catalogue(subjects, plugins))
        apis = dict.fromkeys(api for pattern in patterns for api in describer.expand(pattern))
        return {"apis": list(map(describer.describe, apis))}
    except SetUpError as error:
        return {"problem": str(error)}


def main(arguments: list[str]) -> int:
    warnings.simplefilter("ignore")
    os.set_inheritable(_ANSWER, False)
    end = 1 + int(arguments[0])
    answer = _answer(arguments[end:], arguments[1:end])
    sys.stdout.flush()
    with open(_ANSWER, "w") as pipe:
        print(json.dumps(answer), file=pipe)
    # The frameworks' exit handlers are slow.
    os._exit(0)
