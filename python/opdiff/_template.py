"""The template process: it imports the frameworks once, and forks the workers."""

import faulthandler
import gc
import json
import sys
import warnings

from opdiff import _native
from opdiff._frameworks import Frameworks
from opdiff._refusal import SetUpError


def main(arguments: list[str]) -> int:
    _native.follow_supervisor()
    request = json.loads(arguments[0])
    settings = request["settings"]
    warnings.simplefilter("ignore")
    # Imports make nothing worth collecting, and each collection walks all that they have made.
    gc.disable()
    try:
        frameworks = Frameworks(settings, request["checks"], request["paddle"])
        from opdiff._catalogue import Catalogue

        catalogue = Catalogue(frameworks, settings["plugins"])
    except SetUpError as error:
        print(error, file=sys.stderr)
        return 2

    def start_worker() -> None:
        faulthandler.disable()
        faulthandler.enable(all_threads=False)
        frameworks.start_worker()

    greeting = json.dumps(frameworks.environment())
    # The frameworks install warning filters of their own.
    warnings.simplefilter("ignore")
    gc.freeze()
    gc.enable()
    _native.serve(
        greeting, json.dumps(settings), catalogue, start_worker, frameworks.release_memory
    )
    return 0
