"""Writes a model for a runtime that has no dpplc. The formats are in docs/export.md.

Each format renders the same six stages of a `Predictor`, with the arithmetic of `formulas`:

1. cells become features, which are `scaled`;
2. shared terms, if there are any, extend the features by each class's sum and by the exposed terms;
3. a member's warp sums `ramp`s of the extended row into columns;
4. its gate shares the row among groups;
5. each group reached gives a `vote`, from its variance and its margin, to which a member
   ``on_terms`` adds the class's sum;
6. each class's average vote gives its `score`, and the probabilities are the scores' softmax. An
   ``anchor`` scores its `own_odds` instead, plus the log of the sum of the others' exponentials.
"""

from collections.abc import Callable
from dataclasses import dataclass

from dpplc.errors import Error
from dpplc.export import c_source, json_document, onnx_model, sql
from dpplc.export.inputs import Inputs
from dpplc.features.table import listed, quoted
from dpplc.options import PathLike, check_path
from dpplc.predictor.predictor import Predictor
from dpplc.storage.atomic import check_writable, write_atomically


@dataclass(frozen=True)
class Format:
    suffix: str
    render: Callable[[Predictor, Inputs], bytes]


FORMATS = {
    "onnx": Format(".onnx", onnx_model.render),
    "c": Format(".c", c_source.render),
    "h": Format(".h", c_source.render_header),
    "sql": Format(".sql", sql.render),
    "json": Format(".json", json_document.render),
}


def export_model(model: Predictor, path: PathLike, *, to: str | None = None) -> None:
    """Write the model atomically, in the format ``to`` or else the one that the suffix names."""
    check_writable(path)
    content = render(model, _format_of(path) if to is None else to)
    with write_atomically(path) as file:
        file.write(content)


def render(model: Predictor, to: str) -> bytes:
    """Return the contents of the exported file."""
    if not isinstance(to, str) or to.lower() not in FORMATS:
        raise Error(f"to must be one of {listed(FORMATS)}; found {quoted(to)}.")
    try:
        return FORMATS[to.lower()].render(model, Inputs(model))
    except UnicodeError as cause:
        raise Error(f"A name or a label is not valid Unicode ({cause}). Rename it.") from cause


def _format_of(path: PathLike) -> str:
    suffix = check_path("path", path).suffix.lower()
    for name, known in FORMATS.items():
        if known.suffix == suffix:
            return name
    raise Error(f"The name {path} does not tell the format. Give to= one of {listed(FORMATS)}.")
