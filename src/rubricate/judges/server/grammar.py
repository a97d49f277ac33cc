"""A reply's schema as a llama.cpp grammar that allows no whitespace.

Given the schema itself, llama.cpp lets the model indent its JSON: half as many tokens again.
"""

from typing import Any

import orjson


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
        elif "pattern" in part:  # Ours are character classes and groups, as a grammar's are.
            listed = part["pattern"].strip("^$").replace("(-", '("-" ').replace("(,", '("," ')
            value = rules.setdefault(listed, f"units{len(rules)}")
        else:
            return None
        fields.append(_literal(f'"{name}":') + value)
    root = 'root ::= "{" ' + ' "," '.join(fields) + ' "}"'
    return "\n".join([root, *(rf'{name} ::= "\"" {rule} "\""' for rule, name in rules.items())])


def _literal(text: str) -> str:
    return orjson.dumps(text).decode()
