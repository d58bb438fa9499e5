"""Builds an ONNX graph a node at a time. A tensor is an `Expression` with its name."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from dpplc.errors import import_extra
from dpplc.export import expressions
from dpplc.export.expressions import Expression, Term

_OPERATORS = {
    "+": "Add",
    "-": "Sub",
    "*": "Mul",
    "/": "Div",
    "abs": "Abs",
    "exp": "Exp",
    "log": "Log",
    "sqrt": "Sqrt",
}

# A tensor, arithmetic on tensors, or a constant. A Python number is a float64, a list is int64.
Operand = Term | np.ndarray | np.generic | list[int]
# The name, element type and shape of a graph's input or output.
Port = tuple[str, type, Sequence[int | str | None]]


class Graph:
    """The nodes and constants of a graph, or of a loop's body inside ``outer``."""

    def __init__(self, outer: "Graph | None" = None) -> None:
        self.onnx = import_extra("onnx", "onnx", "Exporting to ONNX")
        self._serials: itertools.count[int] = outer._serials if outer else itertools.count()
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._names: dict[Term, str] = {}

    def new_tensor(self) -> Expression:
        return Expression(f"dpplc/{next(self._serials)}")

    def node(
        self, operator: str, *operands: Operand, n_outputs: int = 1, **attributes: Any
    ) -> Expression:
        """Add a node, and return its first output."""
        inputs, output = [self.name_of(operand) for operand in operands], self.new_tensor()
        outputs = [output.name, *(self.new_tensor().name for _ in range(n_outputs - 1))]
        self._nodes.append(self.onnx.helper.make_node(operator, inputs, outputs, **attributes))
        return output

    def cast(self, operand: Operand, dtype: type) -> Expression:
        return self.node("Cast", operand, to=self._element_type(dtype))

    def doubles(self, array: np.ndarray) -> Expression:
        """A float32 constant, stored as it is and widened by the runtime."""
        return self.cast(array, np.float64)

    def filled(self, shape: Operand, value: float) -> Expression:
        return self.node("Expand", value, shape)

    def name_of(self, operand: Operand) -> str:
        """Return the name of a tensor that holds the operand, adding what is needed for it."""
        if isinstance(operand, np.ndarray | np.generic | list):
            return self._constant(np.asarray(operand, np.int64 if type(operand) is list else None))
        if operand not in self._names:
            self._names[operand] = self._evaluate(operand)
        return self._names[operand]

    def finish(self, inputs: Sequence[Port], outputs: Sequence[tuple[Operand, Port]]) -> Any:
        """Return the GraphProto."""
        helper = self.onnx.helper
        for operand, (name, _, _) in outputs:
            source = self.name_of(operand)
            self._nodes.append(helper.make_node("Identity", [source], [name]))
        ports = (
            [helper.make_tensor_value_info(n, self._element_type(t), s) for n, t, s in side]
            for side in (inputs, [port for _, port in outputs])
        )
        return helper.make_graph(self._nodes, "dpplc", *ports, self._constants)

    def _evaluate(self, term: Term) -> str:
        if not isinstance(term, Expression):
            return self._constant(np.array(term, np.float64))
        return self._apply(term.name, term.operands).name if term.operands else term.name

    def _apply(self, function: str, operands: tuple[Any, ...]) -> Expression:
        match function, operands:
            case "clip", (x, low, high):
                return self.node("Min", self.node("Max", x, low), high)
            case "if_positive", (x, then, otherwise):
                return self.node("Where", self.node("Greater", x, 0.0), then, otherwise)
            case "float32", (x,):
                # Not two casts, which a runtime's optimizer may cancel.
                return Expression(self.name_of(expressions.float32(x)))
            case "floor", (x,):
                return Expression(self.name_of(expressions.floor(x)))
            case "normal_cdf", (x,):
                return Expression(self.name_of(expressions.normal_cdf(x)))
        return self.node(_OPERATORS[function], *operands)

    def _constant(self, array: np.ndarray) -> str:
        name = self.new_tensor().name
        self._constants.append(self.onnx.numpy_helper.from_array(array, name))
        return name

    def _element_type(self, dtype: type) -> int:
        return self.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
