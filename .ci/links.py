"""Fails if a page of the built manual links to a file or a heading that is not there. Usage: links.py FOLDER"""

import sys
from functools import cache
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote, urlsplit


class Page(HTMLParser):
    """The links and the anchors of an HTML file."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.links: list[str] = []
        self.anchors: set[str] = set()
        self.feed(path.read_text())

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.anchors |= {value for name, value in attrs if name == "id" and value}
        self.links += [value for name, value in attrs if (tag, name) in {("a", "href"), ("img", "src")} and value]


read = cache(Page)


def is_broken(link: str, page: Path) -> bool:
    url = urlsplit(link)
    if url.scheme:
        return False
    target = (page.parent / unquote(url.path)).resolve() if url.path else page
    return not target.is_file() or bool(url.fragment) and unquote(url.fragment) not in read(target).anchors


def main(folder: Path) -> None:
    # These two are made from the other pages.
    pages = sorted(page for page in folder.rglob("*.html") if page.name not in {"print.html", "404.html"})
    broken = [f"{it.relative_to(folder)}: {link}" for it in pages for link in read(it).links if is_broken(link, it)]
    unlisted = [
        f"{page} is not in docs/SUMMARY.md"
        for page in Path("docs").rglob("*.md")
        if page.name != "SUMMARY.md" and not (folder / page).with_suffix(".html").exists()
    ]
    if broken or unlisted:
        sys.exit("\n".join(broken + unlisted))
    print(f"The links of {len(pages)} pages are whole.")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
