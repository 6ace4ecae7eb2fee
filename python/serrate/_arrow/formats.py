"""Arrow's format strings: which dtype each is read as, and its name in messages."""

from __future__ import annotations

from serrate._arrow_abi import Field

LIST, LARGE_LIST, FIXED_LIST, STRUCT, NULL = "+l", "+L", "+w:", "+s", "n"
LIST_VIEWS = ("+vl", "+vL")
OFFSET_DTYPES = {LIST: "int32", LARGE_LIST: "int64", "+vl": "int32", "+vL": "int64"}
DTYPES = {
    "b": "bool",
    "c": "int8",
    "s": "int16",
    "i": "int32",
    "l": "int64",
    "C": "uint8",
    "S": "uint16",
    "I": "uint32",
    "L": "uint64",
    "e": "float16",
    "f": "float32",
    "g": "float64",
}
FORMATS = {dtype: code for code, dtype in DTYPES.items()}

# Dates, times, timestamps and durations, by the first of these that a format starts with.
_TEMPORAL_DTYPES = {
    **dict.fromkeys(("tdD", "tts", "ttm"), "int32"),
    **dict.fromkeys(("tdm", "ttu", "ttn", "ts", "tD"), "int64"),
}

# Likewise.
_NAMES = {
    "+l": "list",
    "+L": "large_list",
    "+w": "fixed_size_list",
    "+vl": "list_view",
    "+vL": "large_list_view",
    "+s": "struct",
    "+m": "map",
    "+u": "union",
    "+r": "run_end_encoded",
    "u": "string",
    "U": "large_string",
    "vu": "string_view",
    "z": "binary",
    "Z": "large_binary",
    "vz": "binary_view",
    "w:": "fixed_size_binary",
    "d:": "decimal",
    "td": "date",
    "tt": "time",
    "ts": "timestamp",
    "tD": "duration",
    "ti": "interval",
    NULL: "null",
}


def fixed_size(field: Field) -> int | None:
    """The size of a fixed_size_list; None for any other type."""
    if not field.format.startswith(FIXED_LIST) or len(field.children) != 1:
        return None
    size = field.format.removeprefix(FIXED_LIST)
    return int(size) if size.isdecimal() else None


def is_list(field: Field) -> bool:
    has_one_child = len(field.children) == 1
    return has_one_child and (field.format in OFFSET_DTYPES or fixed_size(field) is not None)


def nesting(field: Field) -> list[Field]:
    """`field`, and what lies inside each level of lists, down to the elements."""
    return [field, *nesting(field.children[0])] if is_list(field) else [field]


def ragged_levels(field: Field, least: int = 0) -> tuple[list[Field], Field]:
    """The lists down to the last that varies in size, or the first `least`, and what they hold."""
    levels = nesting(field)
    count = len(levels) - 1
    while count > least and levels[count - 1].format not in OFFSET_DTYPES:
        count -= 1
    return levels[:count], levels[count]


def element_dtype(field: Field) -> str | None:
    """None unless it is a type of single numbers."""
    if field.dictionary is not None:
        has_indices = "int" in DTYPES.get(field.format, "")
        return element_dtype(field.dictionary) if has_indices else None
    if field.format == NULL:  # Arrow infers this for lists that are all empty.
        return "float32"
    return DTYPES.get(field.format) or _by_prefix(_TEMPORAL_DTYPES, field.format)


def describe(field: Field) -> str:
    if field.dictionary is not None:
        return f"dictionary<{describe(field.dictionary)}>"
    name = DTYPES.get(field.format) or _by_prefix(_NAMES, field.format)
    if is_list(field):
        return f"{name}<{describe(field.children[0])}>"
    return name or f"the format {field.format!r}"


def _by_prefix(table: dict[str, str], code: str) -> str | None:
    return next((value for prefix, value in table.items() if code.startswith(prefix)), None)
