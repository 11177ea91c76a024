"""Each public name, as its source declares it but without the bodies of functions."""

import ast
import inspect
from importlib import import_module

import sdgbench


def entries() -> list[str]:
    modules = {name: f"sdgbench.{module}" for module, names in sdgbench._NAMES.items() for name in names}
    functions_first = sorted(sdgbench.__all__, key=lambda name: (name[0].isupper(), name))
    return [f"## `sdgbench.{name}`\n\n```text\n{_declaration(modules[name], name)}\n```" for name in functions_first]


def _declaration(module: str, name: str) -> str:
    source = inspect.getsource(import_module(module))
    node = [node for node in ast.parse(source).body if _name(node) == name][-1]  # after any overloads
    return "\n".join(_outline(node, source.splitlines()))


def _outline(node: ast.stmt, lines: list[str]) -> list[str]:
    start = min(each.lineno for each in [node, *getattr(node, "decorator_list", ())]) - 1
    while lines[start - 1].lstrip().startswith("#"):
        start -= 1
    if not isinstance(node, ast.FunctionDef | ast.ClassDef):
        return lines[start : node.end_lineno]
    first = node.body[0]
    end = first.end_lineno if ast.get_docstring(node) else max(first.lineno - 1, node.lineno)
    outline = lines[start:end]
    members = [each for each in node.body if _is_public(_name(each))] if isinstance(node, ast.ClassDef) else []
    for earlier, member in zip([None, *members], members, strict=False):
        if earlier is None or isinstance(member, ast.FunctionDef):
            outline.append("")
        outline += _outline(member, lines)
    return outline


def _name(node: ast.stmt) -> str:
    if isinstance(node, ast.Assign | ast.AnnAssign):
        return ast.unparse(node.targets[0] if isinstance(node, ast.Assign) else node.target)
    return getattr(node, "name", "")


def _is_public(name: str) -> bool:
    return name == "__init__" or (bool(name) and not name.startswith("_"))
