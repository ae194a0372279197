"""`ledger record`."""

import gc
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from ledger.cli import output

if TYPE_CHECKING:
    from ledger.producers.ingest.writing.report import Recorded, RecordedRun

_KINDS = ("item", "conversion", "generation", "verdict", "annotation", "split", "document")
_KIND_SPELLINGS = {f"{kind}s": kind for kind in _KINDS} | {"judgements": "verdict"}


def _mapping(_: click.Context, __: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    mapping = {}
    for pair in pairs:
        field, equals, column = pair.partition("=")
        if not (field and equals) or field in mapping:
            raise click.BadParameter(f"{pair!r}: write FIELD=COLUMN, once for each field")
        mapping[field] = column
    return mapping


@click.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@click.option("--run", metavar="NAME", help="The run to start or extend.  [default: from the file]")
@click.option("--on", metavar="RUN", help="The run that the rows refer to, unless they show it.")
@click.option("--own-questions", is_flag=True, help="Take the table's questions, and no run's.")
@click.option("--kind", metavar="KIND", help=f"What the rows are: {', '.join(_KINDS)}.")
@click.option("--model", metavar="ID", help="The model that answered, or the judge of verdicts.")
@click.option(
    "--map",
    "mapping",
    metavar="FIELD=COLUMN",
    multiple=True,
    callback=_mapping,
    help="Read a field from this column; from none if it is empty, or from row order if #.",
)
@click.option(
    "--keys",
    type=click.Choice(["letter", "text", "from-0", "from-1"]),
    help="How keys name an option.  [default: the one reading that fits the file]",
)
@click.option("--encoding", metavar="NAME", help="The encoding of text files.  [default: detected]")
@click.option("--license", metavar="ID", help="The licence of the files, such as CC-BY-4.0.")
@click.option(
    "--scale", metavar="LOW:HIGH", help="The scores' scale. One outside it is unresolved."
)
@click.option("--benchmark", metavar="ID[@REVISION]", help="Which benchmark the questions are.")
@click.option(
    "--questions",
    type=click.IntRange(1, 10**7),
    metavar="N",
    help="The benchmark's size. Questions that the files lack count as unresolved.",
)
@click.option(
    "--settings",
    type=click.Path(dir_okay=False),
    metavar="FILE",
    help="JSON, TOML or YAML with the run's revision, sampling, engine, quantisation or prompt.",
)
@click.option("--human", is_flag=True, help="The verdicts are people's labels.")
@click.option("--supersede", is_flag=True, help="Replace what differs; the log keeps both.")
@click.option("--allow-mixed-prompts", is_flag=True, help="Let one run hold several prompts.")
@click.option("--dry-run", is_flag=True, help="Show how the files are understood; write nothing.")
@output.json_option
def command(paths: tuple[str, ...], kind: str | None, as_json: bool, **options: Any) -> None:
    """Import questions, outputs, verdicts or a harness's logs.

    PATH is a file, a folder, an s3:// or hf:// address, or - for standard input. Formats, kinds
    and common column names are recognised. All of it is recorded or none, and recording the same
    again changes nothing.

    \b
    Examples:
      ledger record outputs.jsonl --run my-model
      ledger record verdicts.csv --run panel --on my-model --map verdict=ok
      ledger record lm-eval-output/ --dry-run
    """
    from ledger.log.log import Log
    from ledger.study.recording import record_options, record_paths

    click.get_current_context().call_on_close(partial(gc.set_threshold, *gc.get_threshold()))
    gc.set_threshold(1_000_000)  # its slots are many, and stay to the end
    chosen = record_options(kind=_KIND_SPELLINGS.get(kind or "", kind), **options)
    with Log.open() as log, output.progress() as progress:
        recorded = record_paths(log, paths, chosen, progress)
    report(recorded, as_json)


def report(recorded: "Recorded", as_json: bool) -> None:
    for warning in recorded.warnings:
        output.warn(warning)
    if as_json:
        output.emit(recorded)
    else:
        _show(recorded)


def _show(recorded: "Recorded") -> None:
    for file in recorded.files if recorded.dry_run else ():
        what = f"{file.kind}s" if file.kind else file.format.replace("_", " ")
        output.say(f"{file.name}: {what}")
        if file.columns:
            output.table(
                ["  column", "read as"], [[f"  {a}", b] for a, b in file.columns.items()], text=2
            )
    if not recorded.dry_run and (renamed := _renamed(recorded)):
        output.say(f"Read {', '.join(renamed)}")
    for run in recorded.runs:
        output.say(_line(run))
    for finding in recorded.findings:
        output.say(finding)
    if recorded.dry_run:
        output.say(f"Dry run: {recorded.added:,} events would be appended. Nothing was written.")
    elif not recorded.added:
        output.say("Nothing new: the ledger has all of this.")
    else:
        output.say(f"Appended {_count('event', recorded.added)}.")
        output.hint(_next_step(recorded.runs))


def _renamed(recorded: "Recorded") -> dict[str, None]:
    return {
        f"{column} as {field}": None
        for file in recorded.files
        for column, field in (file.columns or {}).items()
        if field not in (column, "extra")
    }


def _line(run: "RecordedRun") -> str:
    about = [text for text in (run.model, run.on and f"on {run.on}") if text]
    counts = [_count(kind, number) for kind, number in run.added.items()] or ["nothing new"]
    if run.superseded:
        counts.append(f"{sum(run.superseded.values()):,} of them in place of earlier ones")
    if run.unchanged:
        counts.append(f"{sum(run.unchanged.values()):,} already there")
    name = f"{run.name} ({', '.join(about)})" if about else run.name
    return f"{'New run' if run.new else 'Run'} {name}: {', '.join(counts)}"


def _count(kind: str, number: int) -> str:
    name = {"selection": "question", "usage": "usage record"}.get(kind, kind)
    return f"{number:,} {name}{'' if number == 1 else 's'}"


def _next_step(runs: list["RecordedRun"]) -> str:
    from shlex import quote

    if runs and all(run.type in ("items", "conversion") for run in runs):
        return f"ledger record OUTPUTS --run NAME --on {quote(runs[-1].name)}"
    if not runs or any("verdict" in run.added for run in runs):
        return "ledger release NAME"
    for run in runs:
        if "generation" in run.added:
            return f"ledger grade {quote(run.name)} --rule RULE, or record its verdicts"
    return "ledger status"
