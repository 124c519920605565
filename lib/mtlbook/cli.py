"""The command line: arguments and messages only.

Each command imports what it needs, so that `--help` answers at once.
"""

import io
import logging
import signal
import sys
import warnings
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer
from typer import Argument, Option
from typer.core import TyperCommand

from mtlbook import InputError
from mtlbook._compute import collect_less
from mtlbook._words import count, some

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


class _TakesLists(TyperCommand):
    """Reads `--tasks a b` as `--tasks a --tasks b`, which is all that Typer understands."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        lists = {name for option in self.params if option.multiple for name in option.opts}
        spelt_out: list[str] = []
        option = None
        for word in args:
            if word.startswith("--"):  # a single dash may start a value, as in --missing -1
                option = name if (name := word.partition("=")[0]) in lists else None
            elif option and spelt_out[-1] != option:
                spelt_out.append(option)
            spelt_out.append(word)
        return super().parse_args(ctx, spelt_out)


def _names(meaning: str) -> Any:
    return Option(metavar="NAME...", help=meaning)


Tasks = Annotated[list[str] | None, _names("The label columns, with spaces between.")]
Images = Annotated[Path | None, Option(metavar="DIR", help="The folder of the table's images.")]
ImageColumn = Annotated[str | None, Option(help="The column that names the images.")]
IdColumn = Annotated[str | None, Option(help="The column of ids.")]
SplitColumn = Annotated[str | None, Option(help="The column that says train, validation or test.")]
GroupColumn = Annotated[
    str | None, Option(help="Rows that share this cross no split, unless it is by time.")
]
Features = Annotated[list[str] | None, _names("By default, every column left over, but ids.")]
Categories = Annotated[list[str] | None, _names("Columns to read as categories.")]
Text = Annotated[list[str] | None, _names("Columns to read as free text.")]
Exclude = Annotated[list[str] | None, _names("Columns to ignore.")]
Missing = Annotated[list[str] | None, _names("Labels that mean unknown, besides a blank.")]
MinClassCount = Annotated[int | None, Option(min=1, help="Drop classes with fewer rows.")]
SkipBadImages = Annotated[bool, Option("--skip-bad-images", help="Drop rows with a bad image.")]
RaggedRows = Annotated[bool, Option("--ragged-rows", help="Join surplus cells to the last one.")]
Encoding = Annotated[str | None, Option(help="Of a text table in a code page, such as cp1251.")]
Device = Annotated[str, Option(help="auto, cpu, cuda, cuda:1 and so on.")]
Weights = Annotated[str | None, Option(help="huggingface, torchvision, or a model's local files.")]


def _given(**arguments: Any) -> dict[str, Any]:
    """The options that the user set, so that the rest keep their defaults."""
    return {k: v for k, v in arguments.items() if v is not None and v is not False}


def _table_options(arguments: dict[str, Any]) -> dict[str, Any]:
    """Those of a command's arguments that say how to read a table."""
    from mtlbook.datasets import TableSource

    return _given(**{name: arguments.get(name) for name in TableSource.model_fields})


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
    device: Device = "cpu",
) -> None:
    """Execute the chapters that have changed, and write the book."""
    from mtlbook import publish

    page = publish.build(
        root, out, small=small, jobs=jobs, recompute=recompute, only=only or (), device=device
    )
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


@app.command(cls=_TakesLists)
def check(
    table: Annotated[Path, Argument(help="A CSV, .xlsx or Parquet file.")],
    tasks: Tasks,
    images: Images = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    image_column: ImageColumn = None,
    id_column: IdColumn = None,
    split_column: SplitColumn = None,
    group_column: GroupColumn = None,
    features: Features = None,
    exclude: Exclude = None,
    categories: Categories = None,
    text: Text = None,
    missing: Missing = None,
    min_class_count: MinClassCount = None,
    skip_bad_images: SkipBadImages = False,
    ragged_rows: RaggedRows = False,
    encoding: Encoding = None,
) -> None:
    """Show a table as a study would see it, before anything trains."""
    from mtlbook import datasets

    found = datasets.describe(datasets.TableSource(**_table_options(locals())), tasks or [])
    print(found.to_json() if as_json else found.to_text())
    if found.problems:
        raise InputError("\n".join(found.problems) if as_json else "Mend the problems above.")


@app.command(cls=_TakesLists)
def study(
    source: Annotated[
        str,
        Argument(help="A study's name, a study file, a table, or your model's validation outputs."),
    ],
    out: Annotated[Path, Option(metavar="DIR", help="The study's folder. It resumes from there.")],
    tasks: Tasks = None,
    images: Images = None,
    seeds: Annotated[int | None, Option(help="Runs of each method. By default 5.")] = None,
    methods: Annotated[list[str] | None, _names("Of nps, stn, csn and joint-head.")] = None,
    budget: Annotated[float | None, Option(help="Accuracy to give up. By default 0.02.")] = None,
    preset: Annotated[
        str | None, Option(help="mlp, table, text, convnet, dino, frozen, fine-tune or paper.")
    ] = None,
    backbone: Annotated[
        str | None, Option(help="A timm or Hugging Face model, or its folder, for images or text.")
    ] = None,
    goal: Annotated[
        str | None, Option(help="accuracy (the default), balanced or worst-group.")
    ] = None,
    weights: Weights = None,
    device: Device = "auto",
    jobs: Annotated[int | None, Option(help="Local processes. By default one a core.")] = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="A Dask scheduler.")] = None,
    test: Annotated[Path | None, Option(help="Your model's test outputs.")] = None,
    kind: Annotated[str | None, Option(help="logits, log-probabilities or probabilities.")] = None,
    train_labels: Annotated[Path | None, Option(help="Your model's training labels.")] = None,
    image_column: ImageColumn = None,
    id_column: IdColumn = None,
    split_column: SplitColumn = None,
    group_column: GroupColumn = None,
    features: Features = None,
    exclude: Exclude = None,
    categories: Categories = None,
    text: Text = None,
    missing: Missing = None,
    min_class_count: MinClassCount = None,
    skip_bad_images: SkipBadImages = False,
    ragged_rows: RaggedRows = False,
    encoding: Encoding = None,
    report: Annotated[bool, Option(help="Write the HTML report.")] = True,
    record: Annotated[Path | None, Option(metavar="DIR", help="Also keep a recorded copy.")] = None,
) -> None:
    """Train and evaluate a task pair, and write results.csv and a report."""
    options = _given(**locals())
    from mtlbook import publish, studies

    description, settings = studies.from_options(source, options)
    done = studies.run(
        description, out, jobs=jobs, scheduler=scheduler, device=device, progress=True, **settings
    )
    for pair in done.pairs:
        results = done.results(pair)
        cautions = dict.fromkeys(caution for main in pair for caution in results.cautions(main))
        if done.pairs[1:]:
            print(f"\nThe pair {' × '.join(pair)}:")
        print(*map(results.recommend, pair), *(f"Warning: {line}" for line in cautions), sep="\n")
    if len(done.classes) < sum(map(len, done.pairs)):
        print("\nWithout --tasks, predict labels each task by the first pair that has it.")
    pages = publish.write_study_reports(out) if report else []
    if studies.Study(out).folder == done.folder:
        print("Wrote", ", ".join(map(str, [out.absolute() / "results.csv", *pages])))
    else:
        print(f"Another command has replaced this study in {out}. It is kept in {done.folder}.")
    if record:
        studies.record(done, record, studies.recording_command(source, options, record))


@app.command(cls=_TakesLists)
def predict(
    folder: Annotated[Path, Argument(metavar="DIR", help="A folder from study or relate.")],
    source: Annotated[
        Path, Argument(metavar="INPUT", help="A table, a folder of images, or saved outputs.")
    ],
    out: Annotated[Path, Option(metavar="FILE.csv", help="Where the labels go.")],
    tasks: Annotated[list[str] | None, _names("One of the study's pairs. By default all.")] = None,
    method: Annotated[str | None, Option(help="In place of the recommended method.")] = None,
    alpha: Annotated[float | None, Option(help="In place of the recommended α.")] = None,
    adapt: Annotated[bool, Option("--adapt", help="Estimate the shift from INPUT.")] = False,
    force: Annotated[bool, Option("--force", help="Adapt even where it looks unsafe.")] = False,
    calibrate: Annotated[
        bool, Option("--calibrate", help="Calibrate the outputs, in place of α.")
    ] = False,
    probabilities: Annotated[
        bool, Option("--probabilities", help="Add TASK:CLASS columns.")
    ] = False,
    images: Images = None,
    image_column: ImageColumn = None,
    id_column: IdColumn = None,
    skip_bad_images: SkipBadImages = False,
    ragged_rows: RaggedRows = False,
    encoding: Encoding = None,
    weights: Weights = None,
    device: Device = "auto",
) -> None:
    """Label new examples with a finished study, or with the model that relate saved."""
    from mtlbook import datasets, studies

    options = _table_options(locals()) | _given(pair=tasks, method=method, weights=weights)
    studies.check_destination(out, source, folder)
    options |= _given(alpha=alpha, adapt=adapt, force=force, calibrate=calibrate)
    if (folder / "relations.json").exists():
        if others := options.keys() - {"id_column", "ragged_rows", "encoding"}:
            raise InputError(f"{folder} is from relate, where {some(sorted(others))} has no use.")
        found = studies.Relations.load(folder)
        labels = found.predict(source, probabilities=probabilities, **options)
    else:
        options |= {"probabilities": probabilities, "device": device}
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Not adapted")  # it is among the notes
            labels = studies.predict(studies.Study(folder), source, **options)
    datasets.write_table(labels, out)
    print(*labels.attrs["notes"], f"Wrote {count(len(labels), 'row')} to {out}", sep="\n")


@app.command(cls=_TakesLists)
def evaluate(
    folder: Annotated[Path, Argument(metavar="DIR", help="A study's folder.")],
    source: Annotated[Path, Argument(metavar="INPUT", help="As for predict, with any labels.")],
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    out: Annotated[Path | None, Option(metavar="REPORT.html", help="Also write a report.")] = None,
    tasks: Annotated[list[str] | None, _names("One of the study's pairs.")] = None,
    method: Annotated[str | None, Option(help="In place of the recommended method.")] = None,
    images: Images = None,
    image_column: ImageColumn = None,
    skip_bad_images: SkipBadImages = False,
    ragged_rows: RaggedRows = False,
    encoding: Encoding = None,
    weights: Weights = None,
    device: Device = "auto",
) -> None:
    """Say whether new examples have shifted, and which rule to use on them."""
    from mtlbook import publish, studies

    options = _table_options(locals()) | _given(pair=tasks, method=method, weights=weights)
    if out:
        studies.check_destination(out, source, folder)
    found = studies.evaluate(studies.Study(folder), source, device=device, **options)
    print(found.to_json() if as_json else "\n".join([*found.notes, str(found)]))
    if out:
        page = publish.write_report("evaluation_report", {"evaluation": found.to_json()}, out)
        print(f"Wrote {page}", file=sys.stderr)


@app.command(cls=_TakesLists)
def relate(
    table: Annotated[Path, Argument(help="A CSV, .xlsx or Parquet file, one row an example.")],
    task: Annotated[str, Option(metavar="COLUMN", help="The column that names each row's task.")],
    label: Annotated[str, Option(metavar="COLUMN", help="The column to predict.")],
    out: Annotated[Path, Option(metavar="DIR", help="Where the results and the report go.")],
    kind: Annotated[str | None, Option(help="classification or regression, if in doubt.")] = None,
    features: Features = None,
    exclude: Exclude = None,
    categories: Categories = None,
    text: Text = None,
    missing: Missing = None,
    split_column: SplitColumn = None,
    group_column: GroupColumn = None,
    encoding: Encoding = None,
    seed: Annotated[int, Option(min=0, help="For L2MT's training.")] = 0,
    jobs: Annotated[int | None, Option(help="Processes at once. By default one a core.")] = None,
    model: Annotated[str | None, Option(help="Save this model, not the best one.")] = None,
    report: Annotated[bool, Option(help="Write report.html.")] = True,
) -> None:
    """Find out whether a table's small tasks gain from being learned together."""
    options = _table_options(locals()) | _given(kind=kind, model=model)
    from mtlbook import publish, studies

    found = studies.relate(task=task, label=label, out=out, seed=seed, jobs=jobs, **options)
    print(*found.notes, sep="\n")
    print(found.results.to_string(index=False, float_format="{:.4g}".format))
    hurt = some(found.hurt(saved := str(found.recommended)), 20)
    print(found.verdict + f" Worse under {saved} than alone, worst first: {hurt}." * bool(hurt))
    print(f"{saved} is saved for `mtlbook predict`. --model saves another.")
    if report:
        publish.write_report("relate_report", {"folder": str(out.absolute())}, out / "report.html")
    print(f"Wrote {out / 'results.csv'}" + (f" and {out / 'report.html'}" if report else ""))


@app.command()
def l2mt(
    data: Annotated[
        str, Argument(help="newsgroups, fashion-mnist, rcv1, or a folder of class folders.")
    ],
    out: Annotated[Path, Option(metavar="DIR", help="Where the results go. Reuse it to resume.")],
    size: Annotated[
        list[int] | None, Option(help="Training examples a task; 20 by default. Repeatable.")
    ] = None,
    unseen_classes: Annotated[
        bool, Option("--unseen-classes", help="Keep half of the classes for the test.")
    ] = False,
    ablate: Annotated[bool, Option("--ablate", help="Leave out each remedy in turn.")] = False,
    trainings: Annotated[int, Option(help="How often to train the learner.")] = 1,
    jobs: Annotated[int | None, Option(help="Processes at once. By default one a core.")] = None,
) -> None:
    """Compare L2MT with the fixed multitask models, on pairs of classes."""
    from mtlbook import studies

    experiment = studies.L2MTExperiment(
        data=data,
        sizes=tuple(size or [20]),
        unseen_classes=unseen_classes,
        ablate=ablate,
        trainings=trainings,
    )
    done = experiment.run(out, jobs=jobs, progress=sys.stderr.isatty())
    print(done.table().loc[:, "size":"high"].to_string(index=False, float_format="{:.3f}".format))
    print("relative_error is the mean over problems of the error over that of single-task.")
    print("class-mean-oracle has seen the test rows, so it is no rival.")
    print(*done.record["notes"], f"Wrote {out / 'results.csv'}", sep="\n")


def _interrupt(*_: object) -> NoReturn:
    """Speak here, since Typer turns a KeyboardInterrupt into a silent exit."""
    print("\nmtlbook: interrupted.", file=sys.stderr)
    raise KeyboardInterrupt


def main() -> None:
    """Run the command line. A fault that the user can mend is one message, with no traceback."""
    collect_less()
    logging.getLogger("mtlbook.studies").disabled = True  # each command prints its notes
    if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe on Windows has no α
        sys.stdout.reconfigure(errors="backslashreplace")
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _interrupt)
    try:
        app()
    except (InputError, OSError) as error:
        sys.exit(f"mtlbook: {error}")
    except getattr(sys.modules.get("torch"), "OutOfMemoryError", ()):  # torch is slow to import
        sys.exit(
            "mtlbook: The GPU ran out of memory. Stop other programs on it, use fewer --jobs, "
            "lower the recipe's batch_size, or give --device cpu. Finished runs are kept."
        )
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
