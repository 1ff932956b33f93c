"""Each record's example, as case lines."""

import re

from opdiff._aliases import CUSTOM_OPERATOR, Aliases
from opdiff._binding import bind
from opdiff._records import Record

_DTYPES = {
    "b": "bool",
    "u8": "uint8",
    "i8": "int8",
    "i16": "int16",
    "i32": "int32",
    "i64": "int64",
    "f8": "float8_e4m3fn",
    "bf16": "bfloat16",
    "f16": "float16",
    "f32": "float32",
    "f64": "float64",
    "c64": "complex64",
    "c128": "complex128",
}
_TOKEN = re.compile(rf'"[^"]*"|\b({"|".join(_DTYPES)})(\[[\d, ]*\])|\w[\[(]|[\[(]')


def expand(arguments: str) -> str:
    """`f32[3,4]` stands for a tensor; lists and tuples are written as in Python."""

    def replace(match: re.Match[str]) -> str:
        if match[1]:
            return f'Tensor({match[2]},"{_DTYPES[match[1]]}")'
        return {"[": "list[", "(": "tuple("}.get(match[0], match[0])

    return _TOKEN.sub(replace, arguments)


def example_lines(record: Record, aliases: Aliases) -> list[str]:
    custom = record.name.startswith("custom.")
    api = CUSTOM_OPERATOR if custom else record.name
    examples = record.example
    if examples is None:
        required = bind(aliases.resolve(api, record).signature, [], "").required
        examples = ", ".join(["f32[3,5]"] * (len(required) - custom))
    first = f'"{record.name.removeprefix("custom.")}", ' if custom else ""
    return [f"{api}({first}{expand(example.strip())})" for example in examples.split(";")]
