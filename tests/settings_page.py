"""Writes the tables of docs/settings.md from the settings classes: `python -m tests.settings_page`."""

import json
from pathlib import Path
from typing import Literal, get_args, get_origin

from roadeta.core.settings import SECTIONS, Settings

PAGE = Path(__file__).parents[1] / "docs" / "settings.md"
FIRST_HEADING = "## Top level"


def table(section, prefix=""):
    lines = ["| Setting | Default | Meaning |", "|---|---|---|"]
    for name, field in section.model_fields.items():
        if prefix or name not in SECTIONS:
            default = field.get_default(call_default_factory=True)
            shown = "" if default in (None, [], {}, ()) else "`" + json.dumps(default).strip('"') + "`"
            lines.append(f"| `{prefix}{name}` | {shown} | {' '.join(meaning(field).split())} |")
    return "\n".join(lines)


def meaning(field):
    literals = [kind for kind in (field.annotation, *get_args(field.annotation)) if get_origin(kind) is Literal]
    choices = [f"`{choice}`" for kind in literals for choice in get_args(kind)]
    return (field.description or "") + (f" One of {', '.join(choices)}." if len(choices) > 1 else "")


def page():
    introduction = PAGE.read_text().partition(FIRST_HEADING)[0]
    sections = [f"## `{name}`\n\n{table(section, f'{name}.')}\n" for name, section in SECTIONS.items()]
    return "\n".join([f"{introduction}{FIRST_HEADING}\n\n{table(Settings)}\n", *sections])


if __name__ == "__main__":
    PAGE.write_text(page())
