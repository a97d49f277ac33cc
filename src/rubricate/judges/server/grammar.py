"""A reply's schema as a llama.cpp grammar that allows no whitespace.

Given the schema itself, llama.cpp lets the model indent its JSON: half as many tokens again.
"""

from typing import Any

import orjson

_MOST_REPEATS = 500  # llama.cpp refuses a grammar that repeats much more.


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
        elif "maximum" in part.get("items", {}) and part["maxItems"] <= _MOST_REPEATS:
            first, last = part["items"]["minimum"], part["items"]["maximum"]
            unit = f"from{first}"
            rules[unit] = " | ".join(f'"{number}"' for number in range(first, last + 1))
            value = f'"[" ({unit} ("," {unit}){{0,{part["maxItems"] - 1}}})? "]"'
        else:
            return None
        fields.append(_literal(f'"{name}":') + value)
    rules["root"] = '"{" ' + ' "," '.join(fields) + ' "}"'
    return "\n".join(f"{name} ::= {rule}" for name, rule in rules.items())


def _literal(text: str) -> str:
    return orjson.dumps(text).decode()
