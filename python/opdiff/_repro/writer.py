"""The process that src/analysis/reproducer.cpp starts. It answers in the file that asks."""

import json
import sys
import warnings
from pathlib import Path

from opdiff._base.refusal import SetUpError, describe
from opdiff._catalogue.plugins import plugin_files
from opdiff._frameworks.loaded import load_subjects


def main(arguments: list[str]) -> int:
    exchange = Path(arguments[0])
    request = json.loads(exchange.read_text())
    settings, findings = request["settings"], request["findings"]
    warnings.simplefilter("ignore")
    try:
        frameworks = load_subjects({f["line"].partition(".")[0] for f in findings})
        from opdiff._compat.ttk.catalogue import CatalogueWithRows

        catalogue = CatalogueWithRows(frameworks, settings["plugins"])
    except SetUpError as error:
        print(error, file=sys.stderr)
        return 2
    from opdiff._repro.assembly import write_script
    from opdiff._repro.source import Unwritable

    # A script imports its kernel by itself.
    settings["plugins"] = plugin_files(settings["plugins"])
    warnings.simplefilter("ignore")
    answers = []
    for finding in findings:
        answer = {"number": finding["number"]}
        try:
            answer["script"] = write_script(finding, catalogue, settings)
        except Unwritable as error:
            answer["complaint"] = str(error)
        except Exception as error:
            # A record's code has run here, and the other findings should still get their scripts.
            answer["complaint"] = f"writing it raised {describe(error)}"
        answers.append(answer)
    exchange.write_text(json.dumps(answers))
    return 0
