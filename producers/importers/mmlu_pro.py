"""MMLU-Pro result files: a table of questions, responses and `pred`, named after the model.

https://github.com/TIGER-AI-Lab/MMLU-Pro/tree/main/eval_results
"""

import re
from collections.abc import Sequence

from ledger.producers.files.input_file import InputFile
from ledger.producers.files.tables import peek_columns
from ledger.producers.ingest.batches import NamedRun, NamedTables
from ledger.producers.ingest.harnesses.folders import grouped

_COLUMNS = frozenset({"question_id", "question", "options", "answer", "answer_index", "pred"})
_NAME = re.compile(r"model_outputs_(.+?)(?:_(\d+)-?shots?)?")


def claim(files: Sequence[InputFile]) -> list[InputFile]:
    return [file for file in files if _COLUMNS.issubset(peek_columns(file))]


def read(files: list[InputFile]) -> NamedTables:
    # The authors' scripts write a file for each subject, and their archive has one for each model.
    groups, runs = grouped(files, _run_of), []
    for (name, model, shots), own in groups.items():
        twice = sum(other == name for other, _, _ in groups) > 1
        settings = {"shots": int(shots)} if shots else None
        runs.append(NamedRun(f"{name}-{shots}shots" if twice else name, own, model, settings))
    return NamedTables(runs)


def _run_of(file: InputFile) -> tuple[str, str | None, str | None]:
    """The default name of a file's run, its model and its number of examples."""
    for name in (file.path.stem, file.path.parent.name):
        if match := _NAME.fullmatch(name):
            return match[1], match[1], match[2]
    return file.path.stem if file.named else file.path.parent.name, None, None
