"""The manual's page of the Python API is made from the package's source. With `SCOREBOUND_REGENERATE=1`, this test
writes the page."""

import ast
import inspect
import os
import re
from itertools import pairwise
from pathlib import Path

import scorebound as sb

ROOT = Path(__file__).parents[3]
SOURCES = sorted((ROOT / "crates/scorebound-python/python/scorebound").glob("*.py"))
MODULES = {path.stem: {getattr(it, "name", ""): it for it in ast.parse(path.read_text()).body} for path in SOURCES}
CLASSES = {name: it for module in MODULES.values() for name, it in module.items() if isinstance(it, ast.ClassDef)}
OPENING = """# The Python API

This page lists everything that `import scorebound` offers. [Python](python.md) explains how to use it. The page is
generated from the package's source, so `help()` and your editor show the same text.
"""


def code(node):
    return re.sub(r"\b_(results|keywords)\.", "", ast.unparse(node))


def documentation(node):
    """A docstring, in which each "`name`: …" is a list item."""
    return re.sub(r"^(`\w+`:)", r"- \1", ast.get_docstring(node) or "", flags=re.MULTILINE)


def fields(node):
    """The name, type and docstring of each public attribute."""
    for field, following in pairwise([*node.body, None]):
        if isinstance(field, ast.AnnAssign) and not field.target.id.startswith("_"):
            text = following.value.value if isinstance(following, ast.Expr) else ""
            yield field.target.id, code(field.annotation), " ".join(text.split())


def table(heading, node):
    rows = [(f"`{name}`", f"`{kind}`", text) for name, kind, text in fields(node)]
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in rows]
    return "\n".join([f"| {heading} | type | meaning |", "|---|---|---|", *lines]) if rows else ""


def keyword_groups(name):
    """The `TypedDict`s with keywords of their own that the one of this name is made of."""
    own = [name] if any(fields(CLASSES[name])) else []
    return own + [group for base in CLASSES[name].bases if base.id != "TypedDict" for group in keyword_groups(base.id)]


def function(node, name, groups):
    """Its signature, its docstring, and a link for each keyword. It adds the keywords' groups to `groups`."""
    arguments = re.sub(r"^self(, )?", "", code(node.args))
    returns = "" if node.name == "__init__" else f" -> {code(node.returns)}"
    own = [group for name in re.findall(r"Unpack\[(\w+)\]", arguments) for group in keyword_groups(name)]
    groups.update(own)
    links = [f"[`{name}`](#{group.lower()})" for group in own for name, _, _ in fields(CLASSES[group])]
    signature = re.sub(r": Unpack\[\w+\]", "", f"{name}({arguments}){returns}")
    return [f"```text\n{signature}\n```", documentation(node), f"Keywords: {', '.join(links)}." if links else ""]


def members(node, groups):
    parts = [documentation(node), table("attribute", node)]
    for method in node.body:
        if getattr(method, "name", "") == "__init__" and issubclass(getattr(sb, node.name), sb.Process):
            parts += function(method, node.name, groups)
        elif isinstance(method, ast.FunctionDef) and method.name[0] != "_" and ast.get_docstring(method):
            is_property = any("property" in code(it) for it in method.decorator_list)
            name = f"{node.name}.{method.name}"
            parts += [f"`{name}`: {documentation(method)}"] if is_property else function(method, name, groups)
    return parts


def page():
    sections = {"Functions": [], "Models and processes": [], "Results": [], "Errors": []}
    groups = set()
    for name in sorted(set(sb.__all__) - {"__version__"}, key=str.lower):
        value = getattr(sb, name)
        module = value.__module__.split(".")[-1]
        node = MODULES[module][name]
        if inspect.isfunction(value):
            sections["Functions"] += [f"### `{name}`", *function(node, name, groups)]
        else:
            section = {"_results": "Results", "_errors": "Errors"}.get(module, "Models and processes")
            bases = f"({', '.join(map(code, node.bases))})" if node.bases else ""
            sections[section] += [f"### `class {name}{bases}`", *members(node, groups)]
    sections["Keywords"] = [it for name in sorted(groups) for it in (f"### {name}", table("keyword", CLASSES[name]))]
    parts = [part for title, parts in sections.items() for part in (f"## {title}", *parts) if part]
    return OPENING + "".join(f"\n{part}\n" for part in parts)


def test_the_page_of_the_api_is_current():
    path, text = ROOT / "docs/python-api.md", page()
    if "SCOREBOUND_REGENERATE" in os.environ:
        path.write_text(text)
    assert path.read_text() == text, "it is out of date; run SCOREBOUND_REGENERATE=1 ./test-all"
