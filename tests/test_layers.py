"""Imports point only downward, and never in a circle. docs/architecture.md has the same list."""

import ast
from graphlib import TopologicalSorter

from harness import ROOT

LAYERS = "cli daemon smtp milter spamd web service evaluation store relay judging sources mail config bayes".split()
MODULES = {
    path.relative_to(ROOT / "mailfilter").with_suffix("").parts: ast.parse(path.read_text())
    for path in (ROOT / "mailfilter").rglob("*.py")
    if path.name != "__main__.py"
}


def imports(module):
    """Our own modules that it names, also inside functions and for type checking."""
    for node in ast.walk(MODULES[module]):
        if isinstance(node, ast.ImportFrom) and node.level:
            base = (*module[: -node.level], *(node.module.split(".") if node.module else ()))
            for alias in node.names:
                yield next(
                    x for x in ((*base, alias.name), base, (*base, "__init__")) if x in MODULES
                )


def libraries(module):
    for node in ast.walk(MODULES[module]):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module


def depth(module):
    return LAYERS.index(module[0]) if len(module) > 1 else len(LAYERS)


def test_imports_point_downward():
    upward = [(a, b) for a in MODULES for b in imports(a) if depth(b) < depth(a)]
    assert not upward


def test_there_is_no_circle():
    order = TopologicalSorter({module: set(imports(module)) for module in MODULES})
    assert set(order.static_order()) == set(MODULES)


def test_judging_and_bayes_touch_no_file_socket_or_clock():
    impure = {"asyncio", "os", "pathlib", "socket", "sqlite3", "time", "datetime"}
    for module in MODULES:
        if module[0] in ("judging", "bayes"):
            assert not impure & set(libraries(module)), module


def test_all_sql_is_in_the_store():
    for module, tree in MODULES.items():
        texts = [x.value for x in ast.walk(tree) if isinstance(x, ast.Constant)]
        sql = [x for x in texts if str(x).startswith(("SELECT ", "INSERT ", "DELETE ", "UPDATE "))]
        assert module[0] == "store" or not sql, module


def test_the_architecture_page_lists_the_layers_in_this_order():
    page = (ROOT / "docs/architecture.md").read_text()
    places = [page.index(f"| `{layer}/`") for layer in LAYERS]
    assert places == sorted(places)
