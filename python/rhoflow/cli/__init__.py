"""The `rhoflow` command."""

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
        """A user's mistake is one line, not a traceback."""
        try:
            return super().invoke(ctx)
        except ArithmeticError as error:
            raise click.ClickException(str(error)) from None
        except BrokenPipeError:
            raise
        except (ValueError, TypeError, MemoryError, OSError) as error:
            raise click.ClickException(" ".join(str(error).split()) or "out of memory") from None


@click.group(
    cls=_Commands, context_settings={"show_default": True, "help_option_names": ["-h", "--help"]}
)
@click.version_option(package_name="rhoflow")
def main() -> None:
    """Simulate how wide two-layer networks learn."""


for command in (train, compare, diffuse, unmix, reproduce, resume, plot, sweep):
    main.add_command(command)
