"""Reading the README and the pages under docs/: their code blocks, headings and links."""

import re
from dataclasses import dataclass

from support.suite import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


@dataclass
class Command:
    line: str
    output: str | None  # None where the page does not show it


def blocks(page, *languages):
    return [text for language, text in FENCED.findall(page.read_text()) if language in languages]


def commands(page):
    """Each line of an `sh` block, and each line after a prompt in a `console` block."""
    for language, text in FENCED.findall(page.read_text()):
        if language == "sh":
            yield from (Command(line, None) for line in text.splitlines())
        elif language == "console":
            for part in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]:
                yield Command(*part.split("\n", 1))


def prose(page):
    return FENCED.sub("", page.read_text())


def section(page, heading):
    return prose(page).split(f"\n## {heading}\n")[1].split("\n## ")[0]


def table_rows(text):
    return [line[2:-2].split(" | ") for line in text.splitlines() if line.startswith("| ")]


def links(page):
    return re.findall(r"\]\(([^)]+)\)", prose(page))


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
