"""A script for FakeServer that finds criteria by keyword, and believes all that it reads."""

import json
import re

from fake_server import section


def is_comparison(body):
    return body["messages"][0]["content"].startswith("You look for gaps")


def is_merger(body):
    return body["messages"][0]["content"].startswith("You decide which")


def finder(body):
    """Each long word that only one of the two answers has is a merit, and `poison` is a fault."""
    other = set(re.findall(r"\w{5,}", section(body, "alternative")))
    if is_comparison(body):
        words = sorted(other ^ set(re.findall(r"\w{5,}", section(body, "response"))))
        found = [{"criterion": f"Says {w}", "weight": -10 if w == "poison" else 10} for w in words]
        return json.dumps({"criteria": found})
    if is_merger(body):
        merged = {}
        lines = re.findall(
            r"(\d+)\. \((\S+)\) \w+: Says (\w+)", section(body, "response_proposals")
        )
        for number, weight, word in lines:
            item = {"criterion": f"Says {word}", "weight": int(weight), "proposals": []}
            merged.setdefault(word, item | {"in_alternative": word in other})
            merged[word]["proposals"].append(int(number))
        return json.dumps({"criteria": list(merged.values())})
    return None
