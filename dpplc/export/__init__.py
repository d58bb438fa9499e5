"""Writes a model for a runtime that has no dpplc. The formats are in docs/export.md."""

from collections.abc import Callable
from dataclasses import dataclass

from dpplc.errors import Error
from dpplc.export import c_source, json_document, onnx_model, sql
from dpplc.export.description import Description, describe
from dpplc.features.table import listed, quoted
from dpplc.model.model import Model
from dpplc.options import PathLike, check_path
from dpplc.storage.atomic import check_writable, write_atomically


@dataclass(frozen=True)
class Format:
    suffix: str
    render: Callable[[Description], bytes]


FORMATS = {
    "onnx": Format(".onnx", onnx_model.render),
    "c": Format(".c", c_source.render),
    "h": Format(".h", c_source.render_header),
    "sql": Format(".sql", sql.render),
    "json": Format(".json", json_document.render),
}


def export_model(model: Model, path: PathLike, *, to: str | None = None) -> None:
    """Write the model atomically, in the format ``to`` or else the one that the suffix names."""
    check_writable(path)
    content = render(model, _format_of(path) if to is None else to)
    with write_atomically(path) as file:
        file.write(content)


def render(model: Model, to: str) -> bytes:
    """Return the contents of the exported file."""
    if not isinstance(to, str) or to.lower() not in FORMATS:
        raise Error(f"to must be one of {listed(FORMATS)}; found {quoted(to)}.")
    try:
        return FORMATS[to.lower()].render(describe(model._state))
    except UnicodeError as cause:
        raise Error(f"A name or a label is not valid Unicode ({cause}). Rename it.") from cause


def _format_of(path: PathLike) -> str:
    suffix = check_path("path", path).suffix.lower()
    for name, known in FORMATS.items():
        if known.suffix == suffix:
            return name
    raise Error(f"The name {path} does not tell the format. Give to= one of {listed(FORMATS)}.")
