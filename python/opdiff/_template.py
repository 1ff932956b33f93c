"""The template process: it imports the frameworks once, and forks the workers."""

import faulthandler
import gc
import json
import sys
import warnings

from opdiff import _native
from opdiff._frameworks import load_subjects
from opdiff._refusal import SetUpError


def main(arguments: list[str]) -> int:
    _native.follow_supervisor()
    request = json.loads(arguments[0])
    settings = request["settings"]
    warnings.simplefilter("ignore")
    # Imports make nothing worth collecting, and each collection walks all that they have made.
    gc.disable()
    try:
        subjects = load_subjects(request["paddle"])
        from opdiff._catalogue import Catalogue

        catalogue = Catalogue(subjects, settings["plugins"])
    except SetUpError as error:
        print(error, file=sys.stderr)
        return 2

    greeting: dict[str, dict[str, object]] = {"versions": {}, "flags": {}}
    for name, framework in subjects.items():
        greeting["versions"][name], flags = framework.environment()
        greeting["flags"].update(flags)
    # The frameworks install warning filters of their own.
    warnings.simplefilter("ignore")
    gc.freeze()
    gc.enable()
    _native.serve(json.dumps(greeting), json.dumps(settings), catalogue, _start_worker, _collect)
    return 0


def _start_worker() -> None:
    faulthandler.disable()
    faulthandler.enable(all_threads=False)


def _collect() -> None:
    gc.collect()
