"""Pins what programs and plugins rely on. To record an addition, run this file with Python.

A line of public_api.txt may gain an optional argument, and may lose nothing. A `!` marks what is
required.
"""

import dataclasses
import inspect
import re
from pathlib import Path

import click

import sumbench
from sumbench.api import hooks
from sumbench.cli import main
from sumbench.core.params import parameters
from sumbench.core.registry import KINDS, Registry

PINNED = Path(__file__).with_name("public_api.txt")


def signature(function):
    found = inspect.signature(function)
    bare = [each.replace(annotation=each.empty) for each in found.parameters.values()]
    text = str(found.replace(parameters=bare, return_annotation=found.empty))
    return re.sub(r" at 0x\w+", "", text)


def members(cls):
    ours = [base for base in cls.__mro__ if base.__module__.startswith("sumbench")]
    names = {name for base in ours for name in (*vars(base), *inspect.get_annotations(base))}
    for name in sorted(name for name in names if not name.startswith("_")):
        member = getattr(cls, name, None)
        is_required = name in getattr(cls, "__abstractmethods__", ())
        yield name + (signature(member) if inspect.isfunction(member) else "") + "!" * is_required


def python_api():
    for name in sumbench.__all__:
        value = getattr(sumbench, name)
        is_called = inspect.isfunction(value) or dataclasses.is_dataclass(value)
        yield f"sumbench.{name}{signature(value) if is_called else ''}"
        if inspect.isclass(value):
            yield from (f"sumbench.{name}.{member}" for member in members(value))
    for name, hook in inspect.getmembers(hooks, inspect.isfunction):
        yield f"hook {name}{signature(hook)}"


def command_line(command, words="bench"):
    options = []
    for option in command.params:
        is_choice = isinstance(option.type, click.Choice)
        choices = f"={'|'.join(option.type.choices)}" if is_choice else ""
        flags = "/".join(option.opts + option.secondary_opts)
        options.append(flags + choices + "!" * option.required)
    yield words
    yield from (f"{words} {option}" for option in options)
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from command_line(command.get_command(context, name), f"{words} {name}")


def plugins():
    for plugin in (plugin for kind in KINDS for plugin in Registry().all(kind)):
        yield " ".join([plugin.task, plugin.kind, f"{plugin.name}:", *parameters(plugin)])


def current():
    return [*python_api(), *command_line(main), *plugins()]


def test_nothing_public_changes_unnoticed():
    pinned = set(PINNED.read_text().splitlines())
    assert pinned - set(current()) == set()
    # A new plugin is one file, and need not touch this one.
    assert {*python_api(), *command_line(main)} - pinned == set()


if __name__ == "__main__":
    PINNED.write_text("\n".join(current()) + "\n")
