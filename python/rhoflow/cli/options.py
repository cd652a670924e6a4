"""Options that several commands have."""

from pathlib import Path

import click

out_option = click.option(
    "--out", type=click.Path(file_okay=False, path_type=Path), default="out", metavar="DIR"
)
decimal_option = click.option(
    "--decimal", type=click.Choice([".", ","]), default=".", help="The decimal mark."
)
encoding_option = click.option(
    "--encoding", help="Of a text file that is not Unicode or Windows-1252."
)
