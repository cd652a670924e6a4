"""Options that several commands have."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from ..data.tables.spelling import DECIMAL_MARKS, THOUSANDS_MARKS, Format

out_option = click.option(
    "--out", type=click.Path(file_okay=False, path_type=Path), default="out", metavar="DIR"
)


def format_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options that say how a table is written. The command gets them as one `form`."""

    @click.option(
        "--header/--no-header",
        default=None,
        help="Whether the table has a header; by default its first rows decide.",
    )
    @click.option(
        "--decimal", type=click.Choice(DECIMAL_MARKS), default=".", help="The decimal mark."
    )
    @click.option(
        "--thousands", type=click.Choice(THOUSANDS_MARKS), help="The mark between thousands."
    )
    @click.option(
        "--encoding", help="The encoding of a text file that is not Unicode or Windows-1252."
    )
    @functools.wraps(command)
    def with_form(
        header: bool | None, decimal: str, thousands: str | None, encoding: str | None, **rest: Any
    ) -> None:
        command(form=Format(decimal, thousands, encoding, header), **rest)

    return with_form
