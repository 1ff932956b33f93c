"""Each record's example, as case lines."""

from opdiff._calls.binding import bind
from opdiff._catalogue.aliases import Aliases
from opdiff._catalogue.shorthand import expand
from opdiff._frameworks.paddle.c_ops import CUSTOM_OPERATOR
from opdiff._records.record import Record


def example_lines(record: Record, aliases: Aliases) -> list[str]:
    custom = record.name.startswith("custom.")
    api = CUSTOM_OPERATOR if custom else record.name
    examples = record.example
    if examples is None:
        required = bind(aliases.resolve(api, record).signature, [], "").required
        examples = ", ".join(["f32[3,5]"] * (len(required) - custom))
    first = f'"{record.name.removeprefix("custom.")}", ' if custom else ""
    return [f"{api}({first}{expand(example.strip())})" for example in examples.split(";")]
