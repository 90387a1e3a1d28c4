#!/usr/bin/env python3
"""Checks that every relative link in the Markdown files leads to a file and a heading that exist, and that every page
under docs/ which another file names exists.

usage: check_links.py [ROOT]
"""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

SOURCE_FOLDERS = (".ci", ".github", "cmake", "docs", "examples", "include", "monitoring", "scripts", "src", "tests")
CODE_BLOCK = re.compile(r"^ *```.*?^ *```", re.MULTILINE | re.DOTALL)
CODE_SPAN = re.compile(r"`[^`]*`")
HEADING = re.compile(r"^#{1,6} +(.+)$", re.MULTILINE)
LINK = re.compile(r"\]\(([^)\s]+)\)")
NAMED_PAGE = re.compile(r"(?<![\w/])docs/[\w/-]+\.md(?:#[\w-]+)?")


def files_in(root: Path) -> Iterator[Path]:
    yield from (path for path in sorted(root.iterdir()) if path.is_file())
    for folder in SOURCE_FOLDERS:
        yield from (path for path in sorted((root / folder).rglob("*")) if path.is_file() and path.suffix != ".pyc")


def without(code: re.Pattern[str], text: str) -> str:
    """Keeps the line breaks, so that line numbers stay right."""
    return code.sub(lambda match: "\n" * match[0].count("\n"), text)


def anchors_of(page: Path) -> set[str]:
    """The names that GitHub gives to the page's headings."""
    anchors: set[str] = set()
    for heading in HEADING.findall(without(CODE_BLOCK, page.read_text(encoding="utf-8"))):
        name = re.sub(r"[^\w\- ]", "", LINK.sub("", heading).strip().lower()).replace(" ", "-")
        anchor, repeats = name, 0
        while anchor in anchors:
            repeats += 1
            anchor = f"{name}-{repeats}"
        anchors.add(anchor)
    return anchors


def fault_of(target: str, folder: Path, file: Path) -> str | None:
    name, _, anchor = unquote(target).partition("#")
    path = folder / name if name else file
    if not path.exists():
        return "there is no such file"
    if anchor and path.suffix == ".md" and anchor not in anchors_of(path):
        return "there is no such heading"
    return None


def broken_links(root: Path) -> Iterator[str]:
    for file in files_in(root):
        text = file.read_text(encoding="utf-8", errors="replace")
        targets = [(text, match, match[0], root) for match in NAMED_PAGE.finditer(text)]
        if file.suffix == ".md":
            prose = without(CODE_SPAN, without(CODE_BLOCK, text))
            links = [(prose, match, match[1], file.parent) for match in LINK.finditer(prose) if ":" not in match[1]]
            linked = {target for _, _, target, _ in links}
            targets = links + [named for named in targets if named[2] not in linked]
        for source, match, target, folder in targets:
            if fault := fault_of(target, folder, file):
                line = source.count("\n", 0, match.start()) + 1
                yield f"{os.path.relpath(file, root)}:{line}: {target}: {fault}"


def main() -> int:
    root = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).resolve().parents[2]
    faults = list(broken_links(root))
    for fault in faults:
        print(fault)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
