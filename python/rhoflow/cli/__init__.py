"""The `rhoflow` command, whose subcommands are in the modules of this package."""

from typing import Any

import click

from .compare import compare
from .diffuse import diffuse
from .reproduce import reproduce
from .saved import plot, resume
from .sweep import sweep
from .train import train
from .unmix import unmix


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        """Run the subcommand, and report a user's mistake in one line, without a traceback."""
        try:
            return super().invoke(ctx)
        except ArithmeticError as error:
            raise click.ClickException(str(error)) from None
        except BrokenPipeError:  # as under `| head`; click ends quietly on it
            raise
        except (ValueError, TypeError, MemoryError, OSError) as error:
            message = " ".join(str(error).split())  # a MemoryError often has none
            raise click.ClickException(message or "out of memory") from None


@click.group(
    cls=_Commands, context_settings={"show_default": True, "help_option_names": ["-h", "--help"]}
)
@click.version_option(package_name="rhoflow")
def main() -> None:
    """Simulate how wide two-layer networks learn."""


for command in (train, compare, diffuse, unmix, reproduce, resume, plot, sweep):
    main.add_command(command)
