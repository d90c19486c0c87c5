"""Runs the `sh` and `python` blocks of each tutorial, in order, in a folder that has only the `datasets`.

Usage: target/python/bin/python .ci/tutorials.py [PAGE …]

A `console` block shows what the block before it prints. It must have nearly the words of today's output, whose
numbers vary between processors. A comment `<!-- from FILE -->` before a picture names the file that it is a copy of.
With SCOREBOUND_REGENERATE=1, the output and the pictures are written afresh.
"""

import contextlib
import difflib
import io
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```\n(?:\n```console\n(.*?)^```\n)?", re.MULTILINE | re.DOTALL)
PICTURE = re.compile(r"<!-- from (\S+) -->\n!\[.*?\]\((\S+)\)", re.DOTALL)
HUB_MODEL = "hf:google/ddpm-cifar10-32"
REGENERATES = "SCOREBOUND_REGENERATE" in os.environ


def shell(commands: str) -> str:
    return subprocess.run(["bash", "-ec", commands], check=True, stdout=subprocess.PIPE, text=True).stdout


def are_alike(shown: str, printed: str) -> bool:
    first, second = (re.findall(r"[^\W\d_]{2,}", output) for output in (shown, printed))
    return difflib.SequenceMatcher(None, first, second, autojunk=False).ratio() > 0.6


def reaches_hub() -> bool:
    return (
        subprocess.run(["scorebound", "sample", HUB_MODEL, "--samples=1", "--steps=2"], capture_output=True).returncode
        == 0
    )


def run(page: Path) -> None:
    text = page.read_text()
    variables: dict[str, Any] = {}
    has_stand_in = HUB_MODEL in text and not REGENERATES and not reaches_hub()
    if has_stand_in:
        print(f"{HUB_MODEL} cannot be downloaded, so a diffusers export of fashion-quality stands in for it.")
        shell(f"scorebound export '{ROOT}/checkpoints/fashion-quality' --out stand-in")
        text = text.replace(HUB_MODEL, "stand-in")

    def run_block(block: re.Match[str]) -> str:
        language, code, shown = block.groups()
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            if language == "sh":
                print(shell(code), end="")
            else:
                exec(code, variables)
        if shown is None:
            return block[0]
        if not (REGENERATES or has_stand_in or are_alike(shown, printed.getvalue())):
            sys.exit(f"{page} shows\n{shown}\nbut its code prints\n{printed.getvalue()}")
        return f"```{language}\n{code}```\n\n```console\n{printed.getvalue()}```\n"

    text = BLOCK.sub(run_block, text)
    for source, copy in PICTURE.findall(text):
        if not Path(source).exists():
            sys.exit(f"{page} shows {source}, which its code does not write")
        if REGENERATES:
            shutil.copyfile(source, page.parent / copy)
    if REGENERATES:
        page.write_text(text)


def main(pages: list[Path]) -> None:
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for page in pages:
        start = time.monotonic()
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            shutil.copytree(ROOT / "datasets", "datasets")
            run(page)
        print(f"{page.name} ran in {time.monotonic() - start:.0f} s.")


if __name__ == "__main__":
    main([Path(page).resolve() for page in sys.argv[1:]] or sorted(ROOT.glob("docs/tutorials/*.md")))
