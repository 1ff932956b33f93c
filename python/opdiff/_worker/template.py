"""The template process: it imports the frameworks once, and forks the workers.

A worker that is started by exec runs this too, with its two descriptors after the request.
"""

import faulthandler
import gc
import json
import sys
import warnings

from opdiff import _native
from opdiff._base.refusal import SetUpError
from opdiff._frameworks.loaded import Frameworks
from opdiff._frameworks.placement import Placement
from opdiff._worker.fingerprint import Fingerprint


def main(arguments: list[str]) -> int:
    ends = [int(word) for word in arguments[1:]]
    if ends:
        _native.keep_inherited(*ends)
    else:
        _native.follow_supervisor()
    request = json.loads(arguments[0])
    settings = request["settings"]
    placement = Placement(**request["placement"])
    warnings.simplefilter("ignore")
    # Imports make nothing worth collecting, and each collection walks all that they have made.
    gc.disable()
    _native.use_huge_arenas(True)
    try:
        frameworks = Frameworks(settings, request["checks"], request["frameworks"], placement)
        from opdiff._compat.ttk.catalogue import CatalogueWithRows
        from opdiff._worker.rehearsal import rehearse

        if not ends and "worker_command" not in request:
            rehearse(frameworks)
        fingerprint = Fingerprint(frameworks.subjects, settings["plugins"])
        with fingerprint.watching():
            catalogue = CatalogueWithRows(frameworks, settings["plugins"])
    except SetUpError as error:
        print(error, file=sys.stderr)
        return 2

    def start_worker() -> None:
        faulthandler.disable()
        faulthandler.enable(all_threads=False)
        frameworks.start_worker()

    # A worker that runs alone greets nobody, and its template has taken the fingerprint.
    code = {} if ends else fingerprint.parts()
    greeting = json.dumps({**frameworks.environment(), "code": code})
    # The frameworks install warning filters of their own.
    warnings.simplefilter("ignore")
    _native.use_huge_arenas(False)
    gc.freeze()
    gc.enable()
    if ends:
        _native.serve_alone(greeting, json.dumps(settings), catalogue, start_worker, *ends)
    elif "worker_command" in request:
        _native.serve_by_exec(greeting, request["worker_command"])
    elif "spare_command" in request and not frameworks.works_in_fork():
        _native.serve_by_exec(greeting, request["spare_command"])
    else:
        _native.collapse_into_huge_pages()
        _native.serve(greeting, json.dumps(settings), catalogue, start_worker)
    return 0
