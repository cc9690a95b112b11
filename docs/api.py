"""A hook for MkDocs, which lists each public name on the API page. They are imported lazily, so it cannot see them."""

import re
from itertools import groupby
from pathlib import Path

STUB = Path(__file__).parents[1] / "gpmpc/__init__.pyi"


def on_page_markdown(markdown, page, **_):
    if page.file.src_uri != "api.md":
        return markdown
    names = re.findall(r"from \.(\S+) import (\w+)", STUB.read_text())
    for layer, members in groupby(names, key=lambda name: name[0].partition(".")[0]):
        markdown += f"\n\n## {layer}" + "".join(f"\n\n::: gpmpc.{module}.{name}" for module, name in members)
    return markdown
