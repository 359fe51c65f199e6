"""The command line. Commands import their work only when called, so that `--help` is quick."""

import sys

import typer

from osal.cli.commands import app
from osal.errors import OsalError


def main() -> None:
    try:
        sys.exit(app(standalone_mode=False))
    except (OsalError, OSError) as error:
        message, status = str(error), 1
    except typer.TyperException as error:
        message, status = error.format_message(), 2
    print(f"error: {message}", file=sys.stderr)
    sys.exit(status)
