"""The command line. Commands import their work only when called, so that `--help` is quick."""

import io
import os
import re
import sys

import typer

from osal.cli.commands import app
from osal.errors import OsalError, first_line


def main() -> None:
    """Run a command. Bad input ends it with one line and an exit status, not with a traceback."""
    # OpenMP's threads spin long for each other, which beside another busy program makes a command ten times slower.
    os.environ.setdefault("GOMP_SPINCOUNT", "3000")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a pipe's encoding may lack a name's letters
    try:
        sys.exit(app(standalone_mode=False))
    except (OsalError, OSError) as error:
        message = str(error)
        status = 1
    except typer.TyperException as error:
        message = error.format_message()
        status = 2
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and not re.search("out of memory|can't allocate memory", str(error)):
            raise
        message = f"not enough memory: {first_line(error)}"
        status = 1
    print(f"error: {message}", file=sys.stderr)
    sys.exit(status)
