"""`ledger plot`."""

from pathlib import Path
from typing import Any

import click

from ledger.cli import output
from ledger.cli.score_options import score_options


@click.command()
@score_options
@click.option(
    "--out",
    type=click.Path(path_type=Path, dir_okay=False),
    required=True,
    metavar="FILE",
    help="A .pdf, .svg or .png file.",
)
@click.option(
    "--kind",
    type=click.Choice(["scores", "differences", "map"]),
    help="[default: differences with --baseline, a map with --by, and else scores]",
)
@click.option("--baseline", metavar="NAME", help="Draw each run's difference from this one.")
@output.json_option
def command(
    release: str | None,
    keys: tuple[str, ...],
    trust_file: Path | None,
    by: str | None,
    out: Path,
    kind: str | None,
    as_json: bool,
    **chosen: Any,
) -> None:
    """Draw what `compare` gives, for print.

    It reads RELEASE, which it verifies, or else the ledger here.

    \b
    Example:
      ledger plot --out scores.pdf
      ledger plot dist/v1 --baseline old --out differences.svg
      ledger plot dist/v1 --by category --out map.png
    """
    from ledger.browse.paper.comparison import compare_runs
    from ledger.browse.paper.plots import check_target, draw
    from ledger.log.trust import load_trust
    from ledger.releases.comparing.fields import Choice
    from ledger.releases.destinations import refuse_inside_release
    from ledger.study.browsing import results

    check_target(out)
    refuse_inside_release(out)
    kind = kind or ("differences" if chosen["baseline"] else "map" if by else "scores")
    by, trust = by or ("category" if kind == "map" else None), load_trust(trust_file, keys)
    with output.progress() as progress, results(release, trust, progress) as source:
        result = compare_runs(source, Choice(**chosen), by, keep_unmatched=kind != "differences")
    draw(result, kind, out)
    if as_json:
        output.emit({"file": str(out), "kind": kind})
    else:
        output.say(f"Drew the {kind} in {out}")
