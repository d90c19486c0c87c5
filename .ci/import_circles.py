"""Fails if the files of a crate import each other in a circle.

A name that is imported through a `pub use` counts as an import of the file that defines it.
"""

import re
import sys
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

Name = tuple[str, ...]


def expand(tree: str) -> Iterator[Name]:
    """The paths of `a::{b, c::{d, e}}`."""
    while group := re.search(r"([\w:]*)\{([^{}]*)\}", tree):
        leaves = [group[1] + leaf.strip() for leaf in group[2].split(",") if leaf.strip()]
        tree = tree[: group.start()] + ",".join(leaves) + tree[group.end() :]
    for leaf in tree.split(","):
        yield tuple(part for part in leaf.split(" as ")[0].strip().split("::") if part != "self")


class Crate:
    def __init__(self, root: Path) -> None:
        self.sources: dict[Name, str] = {}
        for file in root.rglob("*.rs"):
            parts = file.relative_to(root).with_suffix("").parts
            if parts[0] != "bin" and parts[-1] != "tests":
                code = re.sub(r"//.*", "", file.read_text()).split("#[cfg(test)]\nmod tests {")[0]
                self.sources[parts[:-1] if parts[-1] in ("mod", "lib", "main") else parts] = code

    def home(self, module: Name, path: Name) -> Name | None:
        """The module that defines what `path` names in `module`, if it is of this crate."""
        if path[0] not in ("crate", "super") and (*module, path[0]) not in self.sources:
            return None
        for part in path:
            if part in ("crate", "super"):
                module = module[:-1] if part == "super" else ()
            elif (*module, part) in self.sources:
                module = (*module, part)
            else:
                trees = re.findall(r"^(?:pub\S* )?use ([^;]+);", self.sources[module], re.MULTILINE)
                passed_on = [found for tree in trees for found in expand(tree) if found[-1:] == (part,)]
                return self.home(module, passed_on[0]) if passed_on and len(passed_on[0]) > 1 else module
        return module

    def imports(self, module: Name) -> set[Name]:
        code = re.sub(r"^pub\S* use [^;]+;", "", self.sources[module], flags=re.MULTILINE)
        trees = re.findall(r"\buse ([^;\"]+);", code) + re.findall(
            r"(?<![\w:])\w+(?:::\w+)+", re.sub(r"\buse [^;\"]+;", "", code)
        )
        homes = {self.home(module, path) for tree in trees for path in expand(tree) if path}
        return {home for home in homes if home is not None and home != module}


def main() -> int:
    circles = 0
    for root in sorted(Path("crates").glob("*/src")):
        crate = Crate(root)
        try:
            TopologicalSorter({module: crate.imports(module) for module in crate.sources}).prepare()
        except CycleError as error:
            print(f"{root}:", " imports ".join("::".join(module) or "the root" for module in reversed(error.args[1])))
            circles += 1
    return circles


if __name__ == "__main__":
    sys.exit(main())
