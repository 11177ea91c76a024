"""What a live function says, and which names outside itself it uses."""

import __future__

import ast
import copy
import dis
import linecache
import tokenize
import warnings
from collections.abc import Iterator
from functools import lru_cache
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType, FunctionType

from sdgbench.orchestrator.errors import InputError

_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


def source_text(filename: str) -> str:
    """Of a file or a notebook's cell. It is empty for code that was typed at a prompt or given to `exec`."""
    if not Path(filename).is_file():
        return "".join(linecache.getlines(filename))
    try:
        with tokenize.open(filename) as file:
            return file.read()
    except (OSError, SyntaxError, UnicodeError):
        return ""


def function_code(function: FunctionType, text: str) -> object:
    """Its source, if `text` compiles to just what runs. Code that has none is known by its instructions."""
    code = function.__code__
    wanted = _instructions(code)
    for statement, compiled in _compiled(text, code.co_flags & __future__.annotations.compiler_flag):
        namesakes = [each for each in _nested(compiled) if each.co_qualname == code.co_qualname]
        for match in (each for each in namesakes if _instructions(each) == wanted):
            # Several lambdas can share a line.
            place = [each for each in namesakes if each.co_firstlineno == match.co_firstlineno].index(match)
            if definitions := _definitions(statement, match):
                return [definitions, place]
    names = function.__globals__
    if names.get("__file__") == code.co_filename and type(names.get("__loader__")) is SourceFileLoader:
        raise InputError(
            f"{code.co_filename} has changed since Python read {code.co_qualname} from it. "
            "Reload the module or start Python again, so that the code that runs is the code that you see."
        )
    return wanted


def outer_names(code: CodeType) -> set[tuple[str, ...]]:
    """The global and enclosed names that it reads, each with the attributes that follow, as in `torch.nn.ReLU`."""
    chains: list[list[str]] = []
    for each in _nested(code):
        chain: list[str] = []
        for step in dis.get_instructions(each):
            if step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
                chain.append(step.argval)
            elif step.opname != "EXTENDED_ARG":
                is_global = step.opname in ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS")
                is_outer = is_global or (
                    step.opcode in dis.hasfree and step.opname.endswith("DEREF") and step.argval in code.co_freevars
                )
                chain = [step.argval]
                chains += [chain] * is_outer
    return set(map(tuple, chains))


def imports(code: CodeType) -> Iterator[str]:
    """The modules that it imports when it is called. A relative one starts with its dots."""
    for each in _nested(code):
        steps = [step for step in dis.get_instructions(each) if step.opname != "EXTENDED_ARG"]
        for index, step in enumerate(steps):
            if step.opname == "IMPORT_NAME":
                yield "." * steps[index - 2].argval + step.argval


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _instructions(value: object) -> object:
    """Without lines and file names."""
    if isinstance(value, CodeType):
        names = [value.co_names, value.co_varnames, value.co_freevars, value.co_cellvars]
        arguments = [value.co_argcount, value.co_posonlyargcount, value.co_kwonlyargcount, value.co_flags]
        return [value.co_code.hex(), value.co_exceptiontable.hex(), names, arguments, _instructions(value.co_consts)]
    if isinstance(value, tuple):
        return list(map(_instructions, value))
    return {"set": sorted(map(repr, value))} if isinstance(value, frozenset) else repr(value)


@lru_cache(maxsize=64)
def _compiled(text: str, flags: int) -> list[tuple[ast.Module, CodeType]]:
    """As a whole, as Python does, and a statement at a time, as IPython does. The instructions can differ."""
    flags |= ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    try:
        with warnings.catch_warnings(action="ignore"):  # Python has given them once
            tree = ast.parse(text)
            units = [tree, *(ast.Module([statement], []) for statement in tree.body)]
            return [(unit, compile(unit, "", "exec", flags, dont_inherit=True)) for unit in units]
    except (SyntaxError, ValueError):
        return []


def _definitions(tree: ast.Module, code: CodeType) -> list[str]:
    found = []
    for node in ast.walk(tree):
        if isinstance(node, _Definition) and getattr(node, "name", "<lambda>") == code.co_name:
            first = [*getattr(node, "decorator_list", ()), node][0]
            if first.lineno == code.co_firstlineno:
                bare = copy.copy(node)
                if not isinstance(bare, ast.Lambda) and ast.get_docstring(bare) is not None:
                    bare.body = bare.body[1:]
                found.append(ast.unparse(bare))
    return found
