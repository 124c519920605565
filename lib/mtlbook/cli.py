"""The command line: arguments and messages only.

Each command imports what it needs, so that `--help` answers at once.
"""

import signal
import sys
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer
from typer import Argument, Option
from typer.core import TyperCommand

from mtlbook import InputError

app = typer.Typer(
    help="An executable companion to two multitask-learning papers, GMTL and L2MT.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


class _TakesPairs(TyperCommand):
    """Typer has no repeated option of two values, so `-p NAME VALUE` reaches it as `NAME=VALUE`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        words, joined = iter(args), []
        for word in words:
            joined.append(word)
            if word in ("-p", "--parameter"):
                pair = list(islice(words, 2))
                if len(pair) < 2 or not pair[0].replace("-", "_").isidentifier():
                    raise InputError(f"{word} takes a name and a value, as in `-p seed 1`.")
                joined.append("=".join(pair))
        return super().parse_args(ctx, joined)


@app.command()
def build(
    root: Annotated[
        Path | None, Argument(help="The book's sources. By default this folder, or the package's.")
    ] = None,
    out: Annotated[Path | None, Option("--out", "-o", help="By default _build.")] = None,
    small: Annotated[bool, Option("--small", help="Use each chapter's quick parameters.")] = False,
    jobs: Annotated[int | None, Option(help="Chapters at once. By default one a core.")] = None,
    recompute: Annotated[
        bool, Option("--recompute", help="Run recorded studies again. Needs their data.")
    ] = False,
    only: Annotated[
        list[str] | None, Option(metavar="PAGE", help="Preview just this page. Repeatable.")
    ] = None,
) -> None:
    """Execute the chapters that have changed, and write the book."""
    from mtlbook import publish

    page = publish.build(root, out, small=small, jobs=jobs, recompute=recompute, only=only or ())
    print(f"The book is at {page}")


@app.command(cls=_TakesPairs)
def run(
    notebook: Annotated[str, Argument(help="A .py or .ipynb file, or a chapter's name.")],
    parameters: Annotated[
        list[str] | None,
        Option("--parameter", "-p", metavar="NAME VALUE", help="Set a parameter. Repeatable."),
    ] = None,
    out: Annotated[
        Path | None,
        Option("--out", "-o", help="An .ipynb or .html file. By default NAME.out.ipynb."),
    ] = None,
) -> None:
    """Execute one notebook with new parameters."""
    from mtlbook import publish

    values = dict(pair.partition("=")[::2] for pair in parameters or [])
    if out and out.suffix == ".html":
        print(f"Wrote {publish.write_report(notebook, values, out)}")
    else:
        print(f"Wrote {publish.run_notebook(notebook, values, out)}")


@app.command()
def init(folder: Annotated[Path, Argument(metavar="DIR", help="A new or empty folder.")]) -> None:
    """Make an editable copy of the book's sources."""
    from mtlbook import publish

    print(f"Copied the book to {publish.init(folder)}. Run `mtlbook build` there.")


def _interrupt(*_: object) -> NoReturn:
    """Speak here, since Typer turns a KeyboardInterrupt into a silent exit."""
    print("\nmtlbook: interrupted.", file=sys.stderr)
    raise KeyboardInterrupt


def main() -> None:
    """Run the command line. A fault that the user can mend is one message, with no traceback."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _interrupt)
    try:
        app()
    except (InputError, OSError) as error:
        sys.exit(f"mtlbook: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
