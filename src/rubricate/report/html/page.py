"""Fill the template. The page may run only its own scripts, and may fetch nothing."""

import base64
from collections.abc import Iterator, Sequence
from dataclasses import fields
from hashlib import sha256
from importlib.resources import files
from typing import Any

import orjson
from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from rubricate import __version__
from rubricate.report.html.browser import CHUNK, Browser, Entry
from rubricate.report.html.section import Section
from rubricate.report.html.terms import TERMS

_LIBRARIES = {"d3.min.js": "d3.LICENSE", "plot.umd.min.js": "plot.LICENSE"}
_SCRIPTS = ("dom", "address", "store", "response", "group", "list", "names", "charts", "page")
"""Each may use those before it."""


def render(title: str, sections: Sequence[Section], browser: Browser) -> Iterator[str]:
    scripts = [
        f"/*\n{_read('vendor', licence)}*/\n{_read('vendor', library)}"
        for library, licence in _LIBRARIES.items()
    ]
    scripts += [_read("assets", f"{name}.js") for name in _SCRIPTS]
    hashes = (base64.b64encode(sha256(script.encode()).digest()).decode() for script in scripts)
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["json"] = _json
    columns = {f.name: [getattr(entry, f.name) for entry in browser.entries] for f in fields(Entry)}
    return environment.from_string(_read("assets", "page.html.j2")).generate(
        title=title,
        version=__version__,
        sections=sections,
        responses=len(browser.entries),
        index={"chunk": CHUNK, "columns": columns, "filters": browser.filters},
        terms=TERMS,
        notes=browser.notes,
        chunks=map(Markup, browser.chunks()),
        style=Markup(_read("assets", "page.css")),
        scripts=map(Markup, scripts),
        allowed=" ".join(f"'sha256-{digest}'" for digest in hashes),
    )


def _read(folder: str, name: str) -> str:
    return (files(__package__) / folder / name).read_text("utf-8")


def _json(value: Any) -> Markup:
    """For a script element, which only a `<` could end."""
    return Markup(orjson.dumps(value).decode().replace("<", "\\u003c"))
