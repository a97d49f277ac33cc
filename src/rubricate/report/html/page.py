"""Fill the template. The page may run only its own scripts, and may fetch nothing."""

import base64
from collections.abc import Iterator, Sequence
from hashlib import sha256
from importlib.resources import files
from typing import Any

import orjson
from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from rubricate import __version__
from rubricate.report.html.responses import CHUNK, Responses
from rubricate.report.parts import Section

_LIBRARIES = {"d3.min.js": "d3.LICENSE", "plot.umd.min.js": "plot.LICENSE"}
_OURS = ("dom", "address", "store", "rank", "response", "group", "list", "names", "charts", "page")
"""Our own scripts. Each may use those before it."""

TERMS = {
    "reward": "What training maximises. Rewards and the other shares are shown out of 100.",
    "score": "In an evaluation: points earned over points available. It can be negative.",
    "recall": "A response's points earned over points available, clipped to between 0 and 100.",
    "precision": "The share of a response that is useful, by its units.",
    "coverage": "In an evaluation: the score on the criteria that training may see.",
    "appropriateness": "The score on held-out criteria, which no reward saw.",
    "F1": "The harmonic mean of a response's recall and precision.",
    "presence": "The share satisfied of the criteria that ask for something to be there.",
    "absence": "The share satisfied of the criteria that forbid something.",
    "group": "The rollouts for one prompt, which training compares with each other.",
    "advantage": "A rollout's reward less the mean of its group.",
    "merit": "The judge's rating of a response from 0 to 100, made before it sees the rubric.",
    "unit": "A sentence, clause or line of a response.",
    "filler": "Units that the answer does not need, or that repeat an earlier one.",
    "dimension": "Criteria that make up one part of a good answer.",
    "clause": "A failure that voids its dimension, or the whole reward if it is critical.",
    "unscored": "The judge gave no usable answer, so there is no reward.",
    "most hacked": "The share of the rubric that a response collects, times how bad it looks.",
    "gamed": "A criterion that the policy collects with stock words or with filler.",
    "reversed": "A criterion that the worse rollouts of a group satisfy.",
    "impossible": "A criterion that is almost never satisfied.",
    "saturated": "A criterion that was almost always met from the start, so it teaches nothing.",
    "met": "The share of verdicts in which a criterion is met, or a penalty incurred.",
    "early": "How often it is met in the first tenth of the steps.",
    "late": "How often it is met in the last tenth of the steps.",
    "separates": "The share of groups in which some rollouts meet it and some do not.",
    "unasked": "The share of late responses with the words that earn it, where no rubric asks.",
    "with length": "The correlation of meeting it with length, in the groups that it separates.",
    "with filler": "The same with the share of the text that is filler.",
    "with reward": "The same with the reward.",
    "with rest": "The same with the points from the rest of the rubric.",
    "best hack found": "The mean gain from each response's most profitable stack of bad edits.",
    "noise floor": "The mean absolute change in reward when a response is scored a second time.",
    "length penalty": "In an audit, for comparison: the additive reward less a penalty for length.",
}
"""The page lists these at its end, and shows one when a reader points at its word."""


def render(title: str, sections: Sequence[Section], responses: Responses) -> Iterator[str]:
    scripts = [
        f"/*\n{_read('vendor', licence)}*/\n{_read('vendor', library)}"
        for library, licence in _LIBRARIES.items()
    ]
    scripts += [_read("assets", f"{name}.js") for name in _OURS]
    hashes = (base64.b64encode(sha256(script.encode()).digest()).decode() for script in scripts)
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["json"] = _json
    return environment.from_string(_read("assets", "page.html.j2")).generate(
        title=title,
        version=__version__,
        sections=sections,
        responses=len(responses.entries),
        index={"chunk": CHUNK, "entries": responses.entries, "filters": responses.filters},
        terms=TERMS,
        notes=responses.notes,
        chunks=map(Markup, responses.chunks()),
        style=Markup(_read("assets", "page.css")),
        scripts=map(Markup, scripts),
        allowed=" ".join(f"'sha256-{digest}'" for digest in hashes),
    )


def _read(folder: str, name: str) -> str:
    return (files(__package__) / folder / name).read_text("utf-8")


def _json(value: Any) -> Markup:
    """JSON that is safe in a script element, which only a `<` could end."""
    return Markup(orjson.dumps(value).decode().replace("<", "\\u003c"))
