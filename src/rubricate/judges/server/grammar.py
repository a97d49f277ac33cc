"""A reply's schema as a llama.cpp grammar that allows no whitespace.

Given the schema itself, llama.cpp lets the model indent its JSON: half as many tokens again.
"""

from typing import Any

import orjson

_MOST_SPELLED_OUT = 500  # Past so many units, their numbers are bounded only in length.


def compact_grammar(schema: dict[str, Any]) -> str | None:
    """None for a schema with more in it than verdicts, labels and unit numbers."""
    rules: dict[str, str] = {}
    fields = []
    for name, part in schema["properties"].items():
        if part.get("type") == "boolean":
            value = '("true" | "false")'
        elif "enum" in part:
            value = (
                f"({' | '.join(_literal(orjson.dumps(label).decode()) for label in part['enum'])})"
            )
        elif "anyOf" in part.get("items", {}):
            number = part["items"]["anyOf"][0]
            spelled_out = " | ".join(
                f'"{n}"' for n in range(1, min(number["maximum"], _MOST_SPELLED_OUT) + 1)
            )
            few = number["maximum"] <= _MOST_SPELLED_OUT
            rules["unit"] = spelled_out if few else "[1-9] [0-9]{0,5}"
            rules["entry"] = r'unit | "\"" unit "-" unit "\""'
            whole = '"0" | ' if number["minimum"] == 0 else ""
            value = f'"[" ({whole}entry ("," entry){{0,{part["maxItems"] - 1}}})? "]"'
        else:
            return None
        fields.append(_literal(f'"{name}":') + value)
    rules["root"] = '"{" ' + ' "," '.join(fields) + ' "}"'
    return "\n".join(f"{name} ::= {rule}" for name, rule in rules.items())


def _literal(text: str) -> str:
    return orjson.dumps(text).decode()
