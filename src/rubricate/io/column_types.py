"""The Arrow type of each column that is written: its source's, wherever that still holds it."""

from collections.abc import Iterable, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

from rubricate.io.files import file_type, shards

Types = Mapping[str, Any]


def source_types(sources: Iterable[Path]) -> Types:
    """Of the columns of any parquet files, and of their structs' fields as `column.field`."""
    types = {}
    for shard in chain.from_iterable(map(shards, sources)):
        if file_type(shard) == ".parquet":
            import pyarrow.parquet

            schema = pyarrow.parquet.read_schema(shard)
            for field in (*schema, *(inner for outer in schema for inner in outer.flatten())):
                if not pyarrow.types.is_null(field.type):
                    types[field.name] = field.type
    return types


def holds_bytes(kind: Any) -> bool:
    inner = (kind.field(index).type for index in range(kind.num_fields))
    return any(map(holds_bytes, inner)) if kind.num_fields else "binary" in str(kind)


def type_of(name: str, values: list[Any], known: Types) -> Any:
    """None if no one type holds the values."""
    import pyarrow

    def array(kind: Any) -> Any:
        try:
            return pyarrow.array(values, kind)
        except (pyarrow.ArrowException, OverflowError, TypeError, ValueError):
            return None

    # A column may have been copied into a struct, as verl's `extra_info`.
    for kind in (known.get(name), known.get(name.partition(".")[2])):
        # Arrow drops what a type has no place for, so the values must come back as they were.
        if kind is not None and (found := array(kind)) and repr(found.to_pylist()) == repr(values):
            return kind
    objects = [value for value in values if value is not None]
    if known and "." not in name and any(objects) and all(isinstance(o, dict) for o in objects):
        keys = dict.fromkeys(key for fields in objects for key in fields)
        types = [type_of(f"{name}.{key}", [o.get(key) for o in objects], known) for key in keys]
        return (
            None
            if any(kind is None for kind in types)
            else pyarrow.struct(zip(keys, types, strict=True))
        )
    found = array(None)
    return None if found is None else found.type


def common_type(types: list[Any]) -> Any:
    """The type that holds them all, if parquet has one."""
    import pyarrow

    if any(kind is None for kind in types):
        return None
    try:
        schemas = [pyarrow.schema([("column", kind)]) for kind in types]
        kind = pyarrow.unify_schemas(schemas, promote_options="permissive")[0].type
    except pyarrow.ArrowException:
        return None
    return None if "struct<>" in str(kind) else kind
