from pathlib import Path

import click

from sumbench.api.errors import BenchError, suggest
from sumbench.cli import _options as options
from sumbench.cli._output import console
from sumbench.core.registry import KINDS, Registry
from sumbench.report.plugins import plugin_page


@click.command("describe")
@click.argument("name")
@options.plugins
def command(name: str, plugins: tuple[Path, ...]) -> None:
    """Show what a plugin does, and its parameters."""
    registry = Registry(plugins)
    every = [plugin for kind in KINDS for plugin in registry.all(kind)]
    matches = [plugin for plugin in every if plugin.name.lower() == name.lower()]
    if not matches:
        hint = suggest(name, {plugin.name for plugin in every})
        raise BenchError(f"There is no plugin '{name}'. {hint}")
    for plugin in matches:
        console().print(plugin_page(plugin))
