"""A method's search space says which runs to train, and not how. So it is left out of the code that run ids hold."""

import ast
from collections.abc import Sequence

HOOKS = frozenset({"search_space", "domainbed_space"})
_DISTRIBUTIONS = {"Around", "Choice", "LogUniform", "Uniform"}


def strip(trees: Sequence[ast.Module]) -> bool:
    """Take the spaces and their imports out of the trees. False if other code may read a space, which then counts."""
    for node in _nodes(trees):
        if isinstance(node, ast.ClassDef):
            node.body = [line for line in node.body if _defined(line) not in HOOKS]
    used = {word for node in _nodes(trees) if (word := _word(node))}
    for tree in trees:
        for line in list(tree.body):
            if isinstance(line, ast.ImportFrom) and (line.module or "").partition(".")[0] == "sdgbench":
                line.names = [
                    each for each in line.names if each.name not in _DISTRIBUTIONS or (each.asname or each.name) in used
                ]
                if not line.names:
                    tree.body.remove(line)
    return not used & HOOKS


def _nodes(trees: Sequence[ast.Module]) -> list[ast.AST]:
    return [node for tree in trees for node in ast.walk(tree)]


def _defined(line: ast.stmt) -> str | None:
    match line:
        case ast.Assign(targets=[ast.Name(name)]) | ast.AnnAssign(target=ast.Name(name)) | ast.FunctionDef(name=name):
            return name
    return None


def _word(node: ast.AST) -> str | None:
    match node:
        case ast.Name(word) | ast.Attribute(attr=word) | ast.Constant(str(word)):
            return word
    return None
