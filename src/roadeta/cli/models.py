"""`roadeta models` and its actions."""

from importlib import import_module
from typing import Annotated, Any

import typer

from roadeta.cli import options as flag
from roadeta.cli.running import run

app = typer.Typer(help="List, promote, roll back and export registered models.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(metavar="NAME", help="A registered name.")]


@app.command("list")
def list_models(
    name: Annotated[str | None, typer.Argument(metavar="NAME", help="Show only this name.")] = None,
    config: flag.Config = None,
    set: flag.Set = None,
) -> None:
    """Show every version, with its errors and its alias."""
    _run("list_models", [name], config=config, set=set)


@app.command()
def promote(
    name: Name,
    version: Annotated[str, typer.Argument(metavar="VERSION", help="Its number, as `list` shows it.")],
    config: flag.Config = None,
    set: flag.Set = None,
) -> None:
    """Make a version the champion."""
    _run("promote", [name, version], config=config, set=set)


@app.command()
def rollback(name: Name, config: flag.Config = None, set: flag.Set = None) -> None:
    """Bring back the champion before this one."""
    _run("rollback", [name], config=config, set=set)


@app.command()
def export(
    name: Name,
    folder: Annotated[str, typer.Argument(metavar="DIR", help="A new folder.")],
    config: flag.Config = None,
    set: flag.Set = None,
) -> None:
    """Copy the champion to a folder, which --model takes with no registry."""
    _run("export", [name, folder], config=config, set=set)


def _run(action: str, values: list[str | None], **flags: Any) -> None:
    run("models", lambda *_: getattr(import_module("roadeta.workflows.models"), action)(*values), flags)
