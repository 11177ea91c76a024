"""Whether a plugin may rely on a constructor's default that has changed. If in doubt it does, and is trained again."""

import ast
import inspect
from collections.abc import Collection, Iterable
from itertools import takewhile

from sdgbench.orchestrator.history import CHANGED_DEFAULTS
from sdgbench.orchestrator.registry.settings import declared, is_shipped


def relied_on(part: type, used: Collection[str]) -> list[str]:
    """As `Class.argument`. `used` are the names of the classes that the part's code may build.

    A subclass relies on a default unless the argument is one of its settings, which are in the id, and is passed on.
    """
    bases = {cls.__name__ for cls in part.__mro__ if is_shipped(cls)}
    return [
        f"{cls}.{argument}"
        for cls, argument in CHANGED_DEFAULTS.items()
        if cls in used or (cls in bases and not (argument in declared(part) and _passes_on(part, argument)))
    ]


def _passes_on(part: type, argument: str) -> bool:
    """Whether each of the user's constructors has a call with this keyword. A notebook's class may have no source."""
    own = takewhile(lambda cls: not is_shipped(cls), (cls for cls in part.__mro__ if "__init__" in vars(cls)))
    constants = (inspect.unwrap(vars(cls)["__init__"]).__code__.co_consts for cls in own)
    # A call's keywords are compiled to a tuple of names or, beside `**`, to single names.
    return all(any(argument in (each if isinstance(each, tuple) else [each]) for each in found) for found in constants)


def used_in(trees: Iterable[ast.AST]) -> set[str]:
    """The classes with a changed default that this code may build without stating the argument."""
    nodes = [node for tree in trees for node in ast.walk(tree)]
    return {cls for cls, argument in CHANGED_DEFAULTS.items() if _is_used(nodes, cls, argument)}


def _is_used(nodes: list[ast.AST], cls: str, argument: str) -> bool:
    names = {cls, *(node.asname for node in nodes if isinstance(node, ast.alias) and node.name == cls)}
    harmless: set[ast.AST] = set()
    for node in nodes:
        if isinstance(node, ast.Call) and _states(node, argument):
            harmless.add(node.func)
        elif isinstance(node, ast.ClassDef) and _is_part(node):
            harmless.update(node.bases)  # its settings decide
        elif isinstance(node, ast.Attribute):
            harmless.add(node.value)
    return any(
        (isinstance(node, ast.Name) and node.id in names)
        or (isinstance(node, ast.Attribute) and node.attr in names)
        or (isinstance(node, ast.Constant) and node.value == cls)  # as for `getattr`
        for node in nodes
        if node not in harmless
    )


def _states(call: ast.Call, argument: str) -> bool:
    """None asks for the default."""
    return any(each.arg == argument and ast.unparse(each.value) != "None" for each in call.keywords)


def _is_part(definition: ast.ClassDef) -> bool:
    return any(isinstance(line, ast.Assign) and ast.unparse(line.targets[0]) == "name" for line in definition.body)
