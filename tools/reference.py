"""Writes the reference pages as Markdown, from the installed package's docstrings."""

import ast
import doctest
import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import serrate as sr

ELEMENTWISE_TABLE = Path(__file__).parent.parent / "csrc/include/serrate/elementwise.def"

# Each page's title, and its names in the order in which it shows them.
TOPICS = {
    "Tensors and creation": """
        Tensor asarray from_dlpack zeros ones empty full zeros_like ones_like empty_like full_like
        arange linspace eye meshgrid""",
    "Random numbers": "rand randn rand_like randn_like dropout",
    "Batches and packing": """
        ragged Ragged Segments merge_axes positions segment_ids pack_segments unpack_segments
        group_by Grouping bincount""",
    "Dtypes and constants": "DType astype can_cast result_type isdtype finfo iinfo",
    "Elementwise functions": "real imag conj",
    "Reductions and softmax": """
        sum prod mean var std max min argmax argmin logsumexp any all count_nonzero softmax
        log_softmax median quantile""",
    "Shapes and joins": """
        reshape permute_dims moveaxis matrix_transpose expand_dims squeeze broadcast_to
        broadcast_arrays broadcast_shapes concat stack unstack repeat tile flip roll triu tril""",
    "Picking, sorting and searching": """
        take take_along_axis slice_segments sort argsort rank top_k nonzero searchsorted isin
        unique_values unique_counts unique_inverse unique_all""",
    "Scans": """
        cumulative_sum cumulative_prod cumulative_max cumulative_min logcumsumexp linear_scan
        rolling shift diff""",
    "Tuples of rows": "combinations cartesian",
    "Matrix products": "matmul vecdot tensordot segment_outer",
    "Attention and norms": "attention layer_norm rms_norm",
    "Nearest neighbours": "nearest",
    "Fusion and pipelines": "fuse Fused CacheInfo Plan Kernel pipeline Pipeline steps",
    "Gradients and modules": """
        grad value_and_grad vjp stop_gradient tree_map Module Spec trace Graph Node producer""",
    "Devices and settings": """
        cpu cuda opencl device devices best_device Device Cpu Cuda OpenCL frameworks FrameworkInfo
        Hardware stream synchronize stats Stats reset_peak empty_cache set_num_threads
        get_num_threads cpu_isa""",
    "Backends": "Backend SharedTensor OperationConfig Event register_plugin Binary BinaryKernel",
    "Errors": "AxisError DeviceMismatchError DeviceUnavailableError TraceError",
    "PyTorch and transformers": "torch transformers",
}
OPTIONAL = ("torch", "transformers")  # Packages that `import serrate` does not import.


class Entry(NamedTuple):
    """One documented name. `call` is empty for what users do not call."""

    name: str
    call: str
    doc: str


def public_names(module: ModuleType) -> list[str]:
    return list(getattr(module, "__all__", [name for name in dir(module) if name[0] != "_"]))


def topics() -> dict[str, list[str]]:
    """TOPICS, with the elementwise ops, dtypes and constants, which need no listing."""
    found = {title: names.split() for title, names in TOPICS.items()}
    ops = re.findall(r"^SERRATE_OP\((\w+)", ELEMENTWISE_TABLE.read_text("utf-8"), re.MULTILINE)
    for name in public_names(sr):
        value = getattr(sr, name)
        if isinstance(value, sr.DType | float | None):
            found["Dtypes and constants"].append(name)
        elif getattr(value, "__name__", None) in ops:
            found["Elementwise functions"].append(name)
    found["Elementwise functions"].sort()
    if left_out := set(public_names(sr)).difference(*found.values()):
        raise LookupError(f"Add {', '.join(sorted(left_out))} to TOPICS in tools/reference.py.")
    return found


def entries(name: str) -> Iterator[Entry]:
    """A name of the package, and then its members if it is a class or a module."""
    value = _from_source(name) if name in OPTIONAL else getattr(sr, name)
    if isinstance(value, sr.DType):
        yield Entry(name, "", f"The dtype `{value}`, of {8 * value.itemsize} bits.")
    elif isinstance(value, float | None):
        yield Entry(name, "", f"The constant `{value}`.")
    elif isinstance(value, ModuleType):
        yield Entry(name, "", _doc(value))
        for member in public_names(value):
            yield _entry(f"{name}.{member}", getattr(value, member))
    else:
        yield _entry(name, value)
        if inspect.isclass(value):
            yield from _members(value)


def _from_source(name: str) -> ModuleType:
    """A package's docstrings and signatures, read from its source so as not to need its extra."""
    source = Path(sr.__file__).parent / name / "__init__.py"
    tree = ast.parse(source.read_text("utf-8"))
    tree.body = [
        node
        for node in tree.body
        if isinstance(node, ast.Expr | ast.FunctionDef)
        or ast.unparse(node).startswith(("from __future__", "__all__"))
    ]
    module = ModuleType(f"serrate.{name}")
    exec(compile(tree, source, "exec"), vars(module))
    return module


def _doc(value: object) -> str:
    """Not inspect.getdoc, which would lend an undocumented class its base's docstring."""
    return inspect.cleandoc(value.__doc__ or "")


def _entry(name: str, value: Any, skipped: int = 0) -> Entry:
    """`skipped` parameters, such as `self`, are left out. So are the types, which are private."""
    try:
        parameters = list(inspect.signature(value).parameters.values())[skipped:]
    except (TypeError, ValueError):  # A property, an exception or a compiled class.
        return Entry(name, "", _doc(value))
    # A class that users do not construct takes its arguments only by position, or has none.
    if inspect.isclass(value) and all(each.kind is each.POSITIONAL_ONLY for each in parameters):
        return Entry(name, "", _doc(value))
    plain = inspect.Signature([each.replace(annotation=each.empty) for each in parameters])
    return Entry(name, f"{name}{plain}", _doc(value))


def fields_of(owner: type) -> list[str]:
    """These have no docstrings, so their class describes them."""
    names = getattr(owner, "_fields", None) or getattr(owner, "__dataclass_fields__", ())
    return [name for name in names if not name.startswith("_")]


def _members(owner: type) -> Iterator[Entry]:
    """Methods and properties, less those of a public base, which has its own entry."""
    for base in owner.__mro__:
        if base is not owner and not base.__name__.startswith("_"):
            continue
        for name, raw in vars(base).items():
            if name.startswith("_") or name in fields_of(owner):
                continue
            takes_self = not isinstance(raw, staticmethod | classmethod)
            yield _entry(f"{owner.__name__}.{name}", getattr(owner, name), skipped=takes_self)
    if owner is sr.Backend:
        backend = sr.Backend(sr.cpu())
        for name in sorted(set(dir(backend)) - set(dir(owner)) - set(vars(backend))):
            operation = inspect.unwrap(getattr(backend, name))
            if operation.__module__.startswith("serrate."):  # Not an installed plugin's.
                yield _entry(f"Backend.{name}", operation, skipped=1)


def markdown(doc: str) -> str:
    """A docstring is plain text with `code`, and paragraphs that open with >>> are examples."""
    paragraphs = []
    for paragraph in re.split(r"\n\n(?=\S)", doc):
        if doctest.DocTestParser().get_examples(paragraph):
            paragraphs.append(f"```pycon\n{paragraph}\n```")
        else:
            escaped = re.sub(r"(`[^`]*`)|([*_\[])", lambda m: m[1] or "\\" + m[2], paragraph)
            paragraphs.append(escaped)
    return "\n\n".join(paragraphs)


def page(title: str, names: list[str]) -> str:
    parts = [f"# {title}"]
    for name in names:
        for entry in entries(name):
            level = "###" if "." in entry.name else "##"
            # The default anchor is in lower case, where `ragged` and `Ragged` would clash.
            parts.append(f"{level} `{entry.name}` {{#{entry.name}}}")
            if entry.call:
                parts.append(f"```python\n{entry.call}\n```")
            parts.append(markdown(entry.doc))
    return "\n\n".join(parts) + "\n"


def path_of(title: str) -> str:
    return f"reference/{re.sub(r'[^a-z]+', '-', title.lower())}.md"


def pages() -> dict[str, str]:
    """The text of each page, by its path in the site."""
    return {path_of(title): page(title, names) for title, names in topics().items()}


def index() -> str:
    """A link to every name, under its topic."""
    parts = []
    for title, names in topics().items():
        parts.append(f"## {title}")
        parts.append(", ".join(f"[`{name}`]({path_of(title)}#{name})" for name in names))
    return "\n\n".join(parts) + "\n"
