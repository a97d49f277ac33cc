"""Read a file that holds criteria and no prompts: YAML, JSON, a Markdown list or a sheet."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from rubricate.errors import InputError, input_at
from rubricate.io.checklists import parse_checklist
from rubricate.io.criteria import as_object
from rubricate.io.files import read_text
from rubricate.io.nested import as_list, present
from rubricate.io.rows import refuse_stray_parts
from rubricate.io.rubric_sheets import read_sheet
from rubricate.rubric import WEIGHT_FIELDS, Rubric

Items = dict[str, dict[str, Any]]
"""Criteria as they were written, by their places in the file."""

_LISTS = ("rubric", "rubrics", "criteria")


def read_rubric_file(path: Path, fields: Mapping[str, str]) -> tuple[Items, list[Any]]:
    """The file's criteria and dimensions. `fields` may name a sheet's columns."""
    kind = path.suffix.lower()
    if kind not in (".yaml", ".yml", ".json", ".md", ".txt", ".csv", ".tsv", ".xlsx"):
        raise InputError(f"{path}: cannot tell the format: use .yaml, .json, .md, .csv or .xlsx")
    text = "" if kind == ".xlsx" else read_text(path)
    with input_at(str(path)):
        if kind in (".md", ".txt"):
            return parse_checklist(text), []
        if kind in (".csv", ".tsv", ".xlsx"):
            return read_sheet(path, text, fields), []
        return _document(_loaded(text, kind))


def _loaded(text: str, kind: str) -> Any:
    try:
        if kind == ".json":
            return json.loads(text, object_pairs_hook=_once)
        return yaml.load(text, _Yaml)
    except (json.JSONDecodeError, yaml.YAMLError, RecursionError) as error:
        raise ValueError(f"not valid {kind[1:].upper()}: {' '.join(str(error).split())}") from None


def _document(document: Any) -> tuple[Items, list[Any]]:
    dimensions = []
    if isinstance(document, Mapping):
        names = [name for name in _LISTS if name in document]
        if len(names) != 1:
            raise ValueError("it must be a list of criteria, or have one under `rubric`")
        dimensions = as_list(document.get("dimensions"), "dimensions")
        refuse_stray_parts(document, Rubric())
        if document.get("held_out"):
            raise ValueError("`held_out` is not read here: give those criteria the tag held_out")
        document = document[names[0]]
    listed = enumerate(as_list(document, "rubric"), 1)
    return {f"criterion {n}": _item(item) for n, item in listed}, dimensions


def _item(item: Any) -> dict[str, Any]:
    """An empty weight stays, so that it is not taken for 1."""
    item = as_object(item)
    return present(item) | {name: item[name] for name in WEIGHT_FIELDS if name in item}


def _once(pairs: list[tuple[Any, Any]]) -> dict[Any, Any]:
    """A forgotten dash would merge two criteria, and lose the first."""
    names = [name for name, _ in pairs]
    if twice := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"{twice[0]!r} is given twice in one item")
    return dict(pairs)


class _Yaml(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        _once([(key.value, value) for key, value in node.value])
        return super().construct_mapping(node, deep)

    def construct_number(self, node: yaml.ScalarNode) -> Any:
        """YAML 1.1 reads 010 as 8 and 1:30 as 90, so those stay as they were written."""
        is_decimal = not re.match(r"[-+]?0\w|.*:", node.value)
        return yaml.SafeLoader.yaml_constructors[node.tag](self, node) if is_decimal else node.value


_Yaml.add_constructor("tag:yaml.org,2002:int", _Yaml.construct_number)
_Yaml.add_constructor("tag:yaml.org,2002:float", _Yaml.construct_number)
