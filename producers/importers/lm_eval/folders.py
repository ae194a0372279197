"""Output folders of lm-evaluation-harness 0.4: which files belong to which run."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from ledger.producers.files.input_file import InputFile
from ledger.producers.files.tables import peek_columns
from ledger.producers.importers.lm_eval.results import Results
from ledger.producers.importers.lm_eval.samples import Samples
from ledger.producers.ingest.batches import Log, Logs
from ledger.producers.ingest.harnesses import settings
from ledger.producers.ingest.harnesses.evaluation import (
    FOLDER,
    LOG_ID,
    Evaluation,
)
from ledger.producers.ingest.rows.mmlu_subjects import folder_of
from ledger.schemas.runs import Run

_STAMP = re.compile(r"_(\d{4}-\d\d-\d\dT\d\d[-:_]\d\d[-:_]\d\d(?:\.\d+)?)")
_RESULTS_START = re.compile(
    r'\s*\{\s*"results"\s*:\s*\{\s*"[^"]+"\s*:\s*\{[^{}]*"(alias|[^"]+,[^"]+)"'
)
_RESULTS_KEYS = re.compile(r'"(lm_eval_version|group_subtasks|n-shot|bootstrap_iters)"\s*:')


@dataclass
class _Log:
    folder: str
    stamp: str
    results: InputFile | None = None
    samples: list[InputFile] = field(default_factory=list)


def claim(files: Sequence[InputFile]) -> list[InputFile]:
    return [file for file in files if _is_samples(file) or _is_results(file)]


def _is_samples(file: InputFile) -> bool:
    if _is_named(file, "samples_", ".jsonl"):
        return True
    return '"doc_id"' in file.head and {"doc_id", "doc", "resps"} <= set(peek_columns(file))


def _is_results(file: InputFile) -> bool:
    head = file.head
    if file.suffix not in (".json", "") or not head.lstrip().startswith("{"):
        return False
    return bool(_RESULTS_START.match(head) or _RESULTS_KEYS.search(head))


def _is_named(file: InputFile, prefix: str, suffix: str) -> bool:
    name = file.path.name
    return name.startswith(prefix) and name.endswith(suffix) and bool(_STAMP.search(name))


def read(files: list[InputFile]) -> Logs:
    found = []
    for log in _logs(files):
        results = Results(log.results)
        name = settings.last_part(results.model or log.folder)
        found.append(Log(name, log.stamp, partial(_evaluation, log, results)))
    return Logs(found)


def group_of(file: InputFile) -> tuple[str, str]:
    """The folder and the time stamp that the files of one run share. Before 0.4.3, no stamp."""
    stamps = _STAMP.findall(file.path.name)
    return file.name[: -len(file.stored_name)], stamps[-1] if stamps else ""


def _logs(files: list[InputFile]) -> list[_Log]:
    logs: dict[tuple[str, str], list[_Log]] = {}
    for file in sorted(files, key=_is_samples):
        folder, stamp = group_of(file)
        alike = logs.setdefault((folder, stamp), [])
        if not _is_samples(file):
            alike.append(_Log(folder_of(file), stamp or file.sha256[:8], file))
            continue
        if len(alike) != 1 and not (alike and alike[-1].results is None):
            alike.append(_Log(folder_of(file), stamp or file.sha256[:8]))
        alike[-1].samples.append(file)
    return list(itertools.chain.from_iterable(logs.values()))


def _evaluation(log: _Log, results: Results, name: str, _: Run | None) -> Evaluation:
    files = [*filter(None, [log.results]), *log.samples]
    if log.results is None:
        files[0].warn("without its results file, the model and its settings are unknown")
    elif not log.samples:
        files[0].warn("it came without samples. Record its folder, or run with --log_samples")
    tasks = {file: _task_of(file, list(results.tasks)) for file in log.samples}
    if log.samples and (absent := [task for task in results.tasks if task not in tasks.values()]):
        files[0].warn(f"{len(absent):,} of its {len(results.tasks):,} tasks came without samples")
    languages = results.languages(list(tasks.values()))
    order = {task: position for position, task in enumerate(results.tasks)}
    samples = (
        Samples(file, task, results, languages.get(task))
        for file, task in sorted(tasks.items(), key=lambda pair: order.get(pair[1], len(order)))
    )
    return Evaluation(
        plan=lambda: results.plan(name),
        files=files,
        attempts=itertools.chain.from_iterable(samples),
        claims=results.claims(),
        instrument=results.instrument(),
        environment=results.environment() | {FOLDER: log.folder, LOG_ID: log.stamp},
        packages=results.packages(),
        questions=results.questions(),
        dtype=results.dtype(),
        tasks=set(results.tasks),
        languages=set(languages.values()),
    )


def _task_of(file: InputFile, known: list[str]) -> str:
    """Rows do not name their task. Before 0.4.3 a file's name began with the model's arguments."""
    name = _STAMP.split(file.path.name)[0].removesuffix(file.path.suffix).removeprefix("samples_")
    endings = [task for task in known if name == task or name.endswith(f"_{task}")]
    return max(endings, key=len, default=name)
