"""The manual's reference pages, from the declarations in the code."""

from collections.abc import Iterable, Iterator
from typing import Any

import click
import msgspec
import yaml
from msgspec import inspect as schema

from kubevitals.cli.main import cli
from kubevitals.config.settings import Settings
from kubevitals.model import metrics
from kubevitals.model.reasons import Reason
from lab import RULES


def table(headings: Iterable[str], rows: Iterable[Iterable[object]]) -> str:
    names = list(headings)
    lines = [names, ["---"] * len(names), *rows]
    return "\n".join(
        "| " + " | ".join(str(cell).replace("|", r"\|") for cell in line) + " |" for line in lines
    )


def _keys(record: Any, prefix: str) -> Iterator[tuple[str, str, str]]:
    for field in record.fields:
        kind, about = field.type, ""
        if isinstance(kind, schema.Metadata):
            about, kind = (kind.extra_json_schema or {}).get("description", ""), kind.type
        if isinstance(kind, schema.StructType):
            yield from _keys(kind, f"{prefix}{field.name}.")
            continue
        choices = next(
            (each.values for each in getattr(kind, "types", [kind]) if isinstance(each, schema.LiteralType)),
            (),
        )
        about += f" One of {', '.join(f'`{each}`' for each in choices)}." if choices else ""
        yield f"`{prefix}{field.name}`", _default(field.default), about
        if isinstance(item := getattr(kind, "item_type", None), schema.StructType):
            yield from _keys(item, f"{prefix}{field.name}[].")


def _default(value: object) -> str:
    if value is msgspec.NODEFAULT:
        return "required"
    return "" if value in (None, ()) else f"`{str(value).lower() if isinstance(value, bool) else value}`"


def _flags() -> Iterator[tuple[str, str, str]]:
    users: dict[str, tuple[click.Option, list[str]]] = {}
    for name, command in cli.commands.items():
        for option in command.params:
            if isinstance(option, click.Option):
                users.setdefault(", ".join(option.opts), (option, []))[1].append(name)
    for flag, (option, commands) in users.items():
        choices = (
            f"One of {', '.join(f'`{each}`' for each in option.type.choices)}."
            if isinstance(option.type, click.Choice)
            else ""
        )
        yield f"`{flag}`", ", ".join(commands), option.help or choices


def _alert_settings() -> Iterator[tuple[str, str, str]]:
    """Each setting's reason is the comment above it."""
    lines = RULES.read_text().splitlines()
    for comment, line in zip(lines, lines[1:], strict=False):  # noqa: RUF007
        if line.lstrip().startswith("- {record:") and "runbooks" not in line:
            ((rule),) = yaml.safe_load(line)
            (name,) = rule["labels"].values()
            yield (
                f"`{name}`" + (" grace" if "grace" in rule["record"] else ""),
                rule["expr"],
                comment.strip(" #"),
            )


def sections() -> dict[str, str]:
    """By the name of the marker that each stands under in the manual."""
    declared = (
        (f"`{m.name.removeprefix('kubevitals_')}`", m.type, ", ".join(m.labels), m.help)
        for m in metrics.declared()
    )
    return {
        "keys": table(("Key", "Default", "Meaning"), _keys(schema.type_info(Settings), "")),
        "flags": table(("Flag", "Commands", "Meaning"), _flags()),
        "metrics": table(("Name", "Type", "Labels", "Meaning"), declared),
        "reasons": table(
            ("Reason", "Meaning", "What to try"), ((f"`{r}`", r.meaning, r.advice) for r in Reason)
        ),
        "alert-settings": table(("Setting", "Default", "Why"), _alert_settings()),
    }
