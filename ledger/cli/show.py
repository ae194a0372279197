"""`ledger show`."""

import click

from ledger.cli import output


@click.command()
@click.argument("event_id", metavar="ID")
@output.json_option
def command(event_id: str, as_json: bool) -> None:
    """Print one event, given the first four or more digits of its id.

    \b
    Example:
      ledger show 3f2a9c
    """
    from ledger.log.log import Log
    from ledger.study.events import show

    with Log.open() as log:
        reader = log.reader()
        event = show(reader, event_id)
        runs = {entry.id: name for name, entry in reader.runs.items()}
    if as_json:
        output.emit(event)
        return
    output.say(f"{event['kind']} {event['id']}")
    run = event["run"] and f"{runs[event['run']]} ({event['run'][:12]})"
    facts = {**event, "run": run, "inputs": " ".join(each[:12] for each in event["inputs"])}
    for name in ("position", "status", "run", "key", "inputs", "supersedes", "data_sha256"):
        if facts.get(name) not in (None, ""):
            output.say(f"{name:<11} {facts[name]}")
    if "data" in event:
        output.say()
        output.emit(event["data"])
