"""The source stays easy to find one's way in. import-linter holds the layers."""

import ast
from collections import Counter
from graphlib import TopologicalSorter
from itertools import accumulate
from pathlib import Path

ROOT = Path(__file__).parents[2]
MODULES = {
    ".".join(path.relative_to(ROOT / top).with_suffix("").parts).removesuffix(".__init__"): path
    for top in ("shared", "services", "workers")
    for path in (ROOT / top).rglob("*.py")
}


def nodes(path):
    return ast.walk(ast.parse(path.read_text()))


def imported_in(statements):
    for node in statements:
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            names = (f"{node.module}.{each.name}" for each in node.names)
            yield from (name if name in MODULES else node.module for name in names)


def test_no_folder_has_more_than_twenty_modules():
    """Migrations are never merged or moved, so their folder only grows."""
    sizes = Counter(path.parent for path in MODULES.values() if path.stem != "__init__")
    assert [
        folder for folder, size in sizes.items() if size > 20 and folder.name != "versions"
    ] == []


def test_no_modules_import_each_other_in_a_circle():
    """Inside functions and for type checking too."""
    graph = {name: set(imported_in(nodes(path))) & MODULES.keys() for name, path in MODULES.items()}
    assert len(list(TopologicalSorter(graph).static_order())) == len(MODULES)  # or it names one


def test_any_module_can_be_the_first_to_be_imported():
    """Importing a module runs its packages too, unless the importer is inside them."""

    def with_packages(name):
        return set(accumulate(name.split("."), "{}.{}".format))

    graph = {}
    for name, path in MODULES.items():
        named = set(imported_in(ast.parse(path.read_text()).body)) & MODULES.keys()
        graph[name] = named | (set().union(*map(with_packages, named)) - with_packages(name))
    assert len(list(TopologicalSorter(graph).static_order())) == len(MODULES)


def test_the_command_line_opens_no_ledger_transaction():
    opening = [
        name
        for name, path in MODULES.items()
        for node in nodes(path)
        if isinstance(node, ast.Attribute)
        and ast.unparse(node).endswith(("ledger.read", "ledger.write"))
    ]
    assert "fisherline_services.app.queries" in opening
    assert [name for name in opening if name.startswith("fisherline_services.cli")] == []
