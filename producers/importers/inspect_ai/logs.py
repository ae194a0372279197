"""Logs of Inspect AI: `.json`, one document, and `.eval`, a zip with a member for each sample.

https://inspect.aisi.org.uk/eval-logs.html
"""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from msgspec import Struct

from ledger.errors import InputError
from ledger.producers.files.archives import ZIP_MAGIC, Archive
from ledger.producers.files.input_file import InputFile
from ledger.producers.files.json_values import decode_json, read_document
from ledger.producers.importers.inspect_ai.calls import sent
from ledger.producers.importers.inspect_ai.results import (
    MEANS,
    Headline,
    Results,
    Scores,
    declared_clusters,
)
from ledger.producers.importers.inspect_ai.samples import Task, read_sample
from ledger.producers.ingest.batches import Log, Logs
from ledger.producers.ingest.harnesses import settings
from ledger.producers.ingest.harnesses.evaluation import (
    INVALIDATED,
    LOG_ID,
    Attempt,
    Evaluation,
    Score,
    agreed,
)
from ledger.producers.ingest.harnesses.shapes import shaped
from ledger.schemas.base import Count, Json
from ledger.schemas.citation import PERCENT, Citation
from ledger.schemas.runs import Instrument, Run

HARNESS = "Inspect AI"

# A log that is still being written, or whose process died, has only the second.
_HEADERS = ("header.json", "_journal/start.json")
_SAMPLE = re.compile(r"samples/(.*)_epoch_(\d{1,9})\.json", re.DOTALL)
_CHUNKED_SAMPLE = re.compile(r"samples/.*_epoch_\d+/sample\.json", re.DOTALL)
_EVAL_OBJECT = re.compile(r'"eval"\s*:\s*\{')
# What `inspect eval-set` leaves beside the logs.
_COMPANIONS = ("logs.json", "eval-set.json")


class _Config(Struct):
    epochs: Count | None = None
    epochs_reducer: list[str] | None = None


class _Dataset(Struct):
    location: str | None = None
    samples: Count | None = None
    sample_ids: list[int | str] | None = None


class _Spec(Struct):
    task: str
    model: str
    eval_id: str | None = None
    task_id: str | None = None
    task_version: int | str | None = None
    dataset: _Dataset | None = None
    model_generate_config: Json | None = None
    config: _Config | None = None
    packages: dict[str, str] = {}
    headline_metric: Headline | None = None
    metrics: Any = None
    scorers: Any = None


class _Step(Struct):
    solver: str = ""
    params: Json = {}

    def config(self) -> Json | None:
        """What one of Inspect's own solvers adds to its call. None for any other step."""
        if self.solver == "multiple_choice":
            return {"max_tokens": self.params.get("max_tokens")}
        if self.solver != "generate":
            return None
        given = {name: value for name, value in self.params.items() if name != "tool_calls"}
        nested = given.pop("kwargs", None)
        return given | (nested if isinstance(nested, dict) else {})


class _Plan(Struct):
    steps: list[_Step] = []
    config: Json = {}


class _Header(Struct):
    eval: _Spec
    status: str = "started"
    plan: _Plan | None = None
    results: Results | None = None
    invalidated: bool = False


def claim(files: Sequence[InputFile]) -> list[InputFile]:
    logs = [file for file in files if file.path.name not in _COMPANIONS and _is_log(file)]
    folders = {file.path.parent for file in logs}
    beside = [f for f in files if f.path.name in _COMPANIONS and f.path.parent in folders]
    return logs + beside


def _is_log(file: InputFile) -> bool:
    head = file.head
    if file.suffix == ".eval" or (head.startswith("PK") and "_journal/" in head):
        return True
    # EvalPlus also has `eval` and `task_id`.
    names_task = '"task_id"' in head and '"task"' in head
    return head.lstrip().startswith("{") and names_task and bool(_EVAL_OBJECT.search(head))


def read(files: list[InputFile]) -> Logs:
    """Each is opened twice, so that only one at a time is in memory."""
    found = []
    for file in (file for file in files if file.path.name not in _COMPANIONS):
        log = _Log(file.muted())
        spec = log.header.eval
        name = f"{settings.last_part(spec.task)}-{settings.last_part(spec.model)}"
        found.append(Log(name, log.id, partial(_evaluation, file)))
    return Logs(found)


def _evaluation(file: InputFile, name: str, held: Run | None) -> Evaluation:
    return _Log(file).evaluation(name, held)


class _Log:
    def __init__(self, file: InputFile) -> None:
        self._file = file
        self._archive = Archive(file) if file.start.startswith(ZIP_MAGIC) else None
        document = self._header_member(self._archive) if self._archive else read_document(file)
        self.header = shaped(document, _Header, file.name, "an Inspect log")
        self._document: Json = document
        spec = self.header.eval
        self.id = (spec.eval_id or spec.task_id or file.sha256)[:8]
        self._config = spec.config or _Config()
        self._dataset = spec.dataset or _Dataset()
        self._ids = self._dataset.sample_ids or []
        self._plan = self.header.plan or _Plan()
        self._results = self.header.results or Results()
        self._headline = self._results.headline or spec.headline_metric or Headline()
        first = next(filter(self._headline.names, self._results.scores), None)
        self._scores = sorted(self._results.scores, key=lambda scores: scores is not first)
        # What the samples show, once they are read.
        self._sent: dict[str, Json] = {}
        self._highest: dict[str, float] = {}
        self._invalidated = False

    def _header_member(self, archive: Archive) -> Any:
        name = next((name for name in _HEADERS if name in archive.names()), None)
        if name is None:
            raise InputError(
                f"{archive.name}: it has no header.json, so it is not a whole Inspect log. "
                "Copy it again."
            )
        return decode_json(archive.read(name), self._file, f"{archive.name}/{name}")

    def evaluation(self, name: str, held: Run | None) -> Evaluation:
        spec, plan = self.header.eval, self._plan
        system = _template(plan, "system_message") or self._configured().get("system_message")
        kept = {key: self._document.get(key) for key in ("status", "eval", "plan", "stats")}
        return Evaluation(
            plan=lambda: self._run(name, held),
            files=[self._file],
            attempts=self._attempts(),
            claims=self._claims(),
            instrument=Instrument(
                system=system if isinstance(system, str) else None,
                user_template=_template(plan, "prompt_template", "multiple_choice"),
            ),
            environment=settings.stable(kept) | {LOG_ID: self.id},
            packages=spec.packages,
            questions=self._dataset.samples or len(self._ids) or None,
            remark=self._headline_remark(),
        )

    def _run(self, name: str, held: Run | None) -> Run:
        spec, sampling = self.header.eval, self._sampling(held)
        seed = sampling.pop("seed", None)
        return Run(
            name=name,
            type="generation",
            model=_model_name(spec.model),
            sampling=settings.stable(sampling) or None,
            seeds=None if seed is None else {"model_seed": seed},
            benchmarks=settings.hub_dataset(self._dataset.location) or None,
            settings={
                "harness": HARNESS,
                "task": spec.task,
                "task_version": spec.task_version,
                "epochs": self._config.epochs or 1,
                "solvers": [step.solver for step in self._plan.steps],
            },
        )

    def _configured(self) -> Json:
        return sent(self.header.eval.model_generate_config or {}, self._plan.config)

    def _sampling(self, held: Run | None) -> Json:
        """The plan overrides the model, and a solver both. The transcript shows what was sent."""
        steps = [config for step in self._plan.steps if (config := step.config()) is not None]
        planned = [sent(self._configured(), config) for config in steps or [{}]]
        calls = [agreed(planned) | call for call in self._sent.values()] or planned
        same = agreed(calls)
        varied = {name for call in calls for name in call} - {*same, "system_message"}
        if varied:
            self._file.warn(
                f"its calls to the model differ in {', '.join(sorted(varied))}, so the run "
                "records no value for that"
            )
        if held is not None:
            # A recorded plan cannot grow, and what only the transcript adds contradicts nothing.
            stated = {*agreed(planned), *(held.sampling or ()), *(["seed"] if held.seeds else [])}
            same = {name: value for name, value in same.items() if name in stated}
        return {name: value for name, value in same.items() if name != "system_message"}

    def _cluster(self) -> str | None:
        """A question has one cluster, so the headline's field serves every score."""
        spec = self.header.eval
        used = (metric.cluster for scores in self._scores for metric in scores.metrics.values())
        declared = declared_clusters(spec.metrics or spec.scorers)
        fields = list(dict.fromkeys(filter(None, used))) or list(dict.fromkeys(declared))
        if len(fields) > 1:
            self._file.warn(
                f"its metrics cluster on {', '.join(fields)}, and every figure on {fields[0]}"
            )
        return fields[0] if fields else None

    def _headline_remark(self) -> str | None:
        """A headline that is not the mean over epochs is none of the run's own figures."""
        scores = self._scores[0] if self._scores else Scores("")
        claimed = scores.claimed()
        if not claimed:
            return None
        metric = self._headline.metric if self._headline.metric in claimed else claimed[0]
        if _statistic(scores, metric) == "mean":
            return None
        return (
            f"the log's headline is the claim {_label(scores, metric)!r}. The run's own figures "
            "are plain means over samples and epochs."
        )

    def _attempts(self) -> Iterator[Attempt]:
        spec, held, scored = self.header.eval, 0, False
        chooses = any(step.solver == "multiple_choice" for step in self._plan.steps)
        task = Task(spec.task, spec.model, self._cluster(), chooses)
        names = dict.fromkeys(scores.score for scores in self._scores if scores.metrics)
        order = {name: position for position, name in enumerate(names)}
        for place, sample in self._samples():
            attempt, configs = read_sample(sample, task, place)
            # The ledger takes a run's first score for its main one.
            if attempt.scores and not scored:
                given = {score.name for score in attempt.scores}
                attempt.scores += [
                    Score(name, None) for name in list(names)[:1] if name not in given
                ]
            attempt.scores.sort(
                key=lambda s: (order.get(s.name, len(order)), not self._headline.leads(s.name))
            )
            self._sent |= {repr(call): call for call in map(sent, configs)}
            for score in attempt.scores:
                self._highest[score.name] = max(self._highest.get(score.name, 0), score.value or 0)
            self._invalidated |= attempt.error == INVALIDATED
            held, scored = held + 1, scored or bool(attempt.scores)
            yield attempt
        if self.header.invalidated and held and not self._invalidated:
            self._file.warn("its header says that samples were invalidated, but none is marked")
        planned = len(self._ids) * (self._config.epochs or 1)
        if self.header.status != "success" or held < planned:
            self._file.warn(
                f"the log (status: {self.header.status}) holds {held:,} of "
                f"{planned or held:,} planned samples, and its figures cover only those"
            )
        if held and not scored and not self._invalidated:
            self._file.warn("its samples have no scores. Score them with `ledger grade`")

    def _samples(self) -> Iterator[tuple[str, Any]]:
        archive, name = self._archive, self._file.name
        if archive is None:
            samples = shaped(self._document.get("samples") or [], list[Any], name, "an Inspect log")
            yield from ((f"{name}, sample {n}", sample) for n, sample in enumerate(samples, 1))
            return
        if any(map(_CHUNKED_SAMPLE.fullmatch, archive.names())):
            raise InputError(
                f"{name}: its samples are in Inspect's experimental chunked layout, which cannot "
                "be read. Record the log that it was converted from."
            )
        # Members stand in the order in which samples finished.
        order = {str(sample_id): position for position, sample_id in enumerate(self._ids)}
        members = [member for member in map(_SAMPLE.fullmatch, archive.names()) if member]
        members.sort(key=lambda m: (int(m[2]), order.get(m[1], len(order)), len(m[1]), m[1]))
        for member in members:
            place = f"{name}/{member[0]}"
            yield place, decode_json(archive.read(member[0]), self._file, place)

    def _claims(self) -> Iterator[tuple[str, Citation]]:
        spec = self.header.eval
        epochs, source = self._config.epochs or 1, spec.packages.get("inspect_ai", "")
        for scores in self._scores:
            count = scores.scored_samples
            if count is None or self._config.epochs_reducer == []:  # these count every epoch
                count = (count or self._results.completed_samples or 0) // epochs
            for metric in scores.claimed():
                value, statistic = scores.metrics[metric].value, _statistic(scores, metric)
                # R's vitals package writes Inspect's format, with an accuracy in percent.
                in_percent = statistic == "mean" and self._highest.get(scores.score, 2) <= 1
                if self._invalidated:  # Inspect leaves its results as they were
                    statistic += ", with the invalidated samples"
                yield (
                    _label(scores, metric),
                    Citation(
                        metric=metric,
                        value=value,
                        stderr=scores.stderr() if scores.function(metric) in MEANS else None,
                        source=f"{HARNESS} {source}".strip(),
                        unit=PERCENT if in_percent and 1 < (value or 0) <= 100 else None,
                        n=count or None,
                        score=scores.score,
                        statistic=statistic,
                        benchmark=spec.task,
                        model=_model_name(spec.model),
                    ),
                )


def _statistic(scores: Scores, metric: str) -> str:
    return (scores.reducer or "mean") if scores.function(metric) in MEANS else "custom"


def _label(scores: Scores, metric: str) -> str:
    reducer = scores.reducer if scores.reducer != "mean" else None
    return " ".join(filter(None, [scores.score, metric, reducer]))


def _model_name(model: str) -> str:
    """Inspect puts the provider first, also before a local path: `hf//models/x`."""
    provider, slash, name = model.partition("/")
    return provider + slash + settings.without_folders(name)


def _template(plan: _Plan, *solvers: str) -> str | None:
    templates = (step.params.get("template") for step in plan.steps if step.solver in solvers)
    return next((template for template in templates if isinstance(template, str)), None)
