"""The public surface, as one fact a line. An addition adds lines, and alters none.

After a release, add its lines to the list: python -m tests.released.surface
"""

import argparse
import dataclasses
import inspect
import io
import re
from contextlib import suppress
from pathlib import Path
from unittest import mock

import dpplc
from dpplc.cli import main
from tests.released.cases import grouped

LISTED = Path(__file__).with_name("surface.txt")


def facts():
    return {*_python(), *_command_line(), *_c()}


def _python():
    modules = {
        dpplc: [*dpplc.__all__, "DPPLClassifier"],
        dpplc.plots: dpplc.plots.__all__,
        dpplc.capi: dpplc.capi.__all__,
    }
    for module, names in modules.items():
        yield from (f"{module.__name__} exports {name}" for name in module.__all__)
        for name in names:
            yield from _describe(f"{module.__name__}.{name}", getattr(module, name))
    yield f"dpplc.__version__ is a {type(dpplc.__version__).__name__}"
    # These results' classes have no public name.
    model = dpplc.fit(**grouped(), n_draws=20, n_chains=1, random_state=0)
    yield from _members("a check of Diagnostics", type(model.diagnostics().checks[0]))
    table = type(dpplc.read_table(io.BytesIO(b"a,b\n1,2\n3,4\n")))
    yield from _members("the table of read_table", table)
    yield from (
        f"the table of read_table has {n}" for n in ("__len__", "__getitem__") if hasattr(table, n)
    )


def _describe(name, value):
    if not inspect.isclass(value):
        yield from _parameters(name, value) if callable(value) else [f"{name} = {value!r}"]
        return
    for base in value.__mro__[1:-1]:
        if base.__module__ == "builtins" or base.__name__ in ("BaseEstimator", "ClassifierMixin"):
            yield f"{name} is a {base.__name__}"
    if name == "dpplc.DPPLClassifier":  # the results' constructors are private
        yield from _parameters(name, value)
    yield from _members(name, value)


def _members(name, kind):
    if dataclasses.is_dataclass(kind):
        fields = (field.name for field in dataclasses.fields(kind))
        yield from (f"{name} has {field}" for field in fields if not field.startswith("_"))
    for member in dir(kind):
        owner = next(base for base in kind.__mro__ if member in vars(base))
        # scikit-learn adds its set_*_request methods to the subclass itself.
        if owner.__module__.startswith("dpplc") and not re.match(r"_|set_\w+_request", member):
            value = getattr(kind, member)
            if callable(value):
                yield from _parameters(f"{name}.{member}", value)
            else:
                yield f"{name} has {member}"


def _parameters(name, function):
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    required = [p.name for p in parameters if p.default is p.empty and "VAR" not in p.kind.name]
    yield f"{name}() requires {', '.join(required) or 'nothing'}"
    for position, parameter in enumerate(parameters):
        shown = parameter.replace(annotation=parameter.empty)
        if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD):
            yield f"{name}() takes {shown} at {position}"
        if parameter.kind is not parameter.POSITIONAL_ONLY:
            yield f"{name}() takes {shown} by name"


def _command_line():
    stop = mock.patch.object(
        argparse.ArgumentParser, "parse_args", autospec=True, side_effect=SystemExit
    )
    with stop as parse_args, suppress(SystemExit):
        main([])
    yield from _arguments("$ dpplc", parse_args.call_args.args[0])


def _arguments(command, parser):
    yield f"{command} requires {sum(action.required for action in parser._actions)} arguments"
    for position, action in enumerate(parser._get_positional_actions()):
        if isinstance(action.choices, dict):
            for name, subparser in action.choices.items():
                yield from _arguments(f"{command} {name}", subparser)
        else:
            yield f"{command} takes {action.metavar or action.dest} at {position}"
    for action in parser._get_optional_actions():
        for flag in action.option_strings:
            yield f"{command} {flag} takes {'no' if action.nargs == 0 else 'a'} value"
            yield from (f"{command} {flag} accepts {choice}" for choice in action.choices or ())
            if action.default not in (None, argparse.SUPPRESS):
                yield f"{command} {flag} defaults to {action.default!r}"
            if isinstance(action, argparse._AppendAction):
                yield f"{command} {flag} may be repeated"


def _c():
    declared = re.sub(r"#.*", "", _text("capi.pxd"))
    for function in re.findall(r"^cdef [^(\n]+\([^)]*\)[^\n:]*", declared, re.M):
        yield "capi.pxd: " + re.sub(r",? (?=\))|(?<=\() ", "", " ".join(function.split()))
    yield from (f"capi.pxd names {name}" for name in re.findall(r"\b(?:DPPLC|dpplc)_\w+", declared))
    # A module that was compiled earlier compares these strings when it is imported.
    for name, capsule in dpplc.capi.__pyx_capi__.items():
        yield f"capsule {name}: {repr(capsule).split(chr(34))[1]}"
    header = Path(dpplc.get_include(), "dpplc.h").read_text(encoding="utf-8")
    for name, value in re.findall(r"(DPPLC_\w+)(?: =)? \(?(-?\d+)", header):
        yield f"dpplc.h: {name} = {value}"
    yield from (f"dpplc.h: {line}" for line in re.findall(r"typedef struct.*;", header))


def _text(name):
    return Path(dpplc.__file__).with_name(name).read_text(encoding="utf-8")


def listed():
    return set(LISTED.read_text(encoding="utf-8").splitlines())


if __name__ == "__main__":
    LISTED.write_text("\n".join(sorted(listed() | facts())) + "\n", encoding="utf-8")
