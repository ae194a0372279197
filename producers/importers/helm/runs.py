"""HELM's run folders: every request of one model on one scenario, with HELM's scores.

HELM never pools splits, or perturbed questions with the originals, so each is a run of its own.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

from ledger.errors import InputError
from ledger.producers.files.input_file import InputFile
from ledger.producers.importers.helm.states import TEST, Part, State, read_states
from ledger.producers.importers.helm.stats import EXACT_MATCH, Stats
from ledger.producers.ingest.batches import Scenario, ScenarioPart, Scenarios
from ledger.producers.ingest.harnesses.evaluation import (
    Attempt,
    Evaluation,
    Score,
    agreed,
    plain_name,
)
from ledger.producers.ingest.rows.choice_tables import Asked, Known
from ledger.producers.ingest.rows.mmlu_subjects import SUBJECTS, folder_of, subject_in
from ledger.schemas.base import Json, question_key
from ledger.schemas.citation import Citation
from ledger.schemas.evidence import SOURCE_GRADER
from ledger.schemas.runs import Benchmark, Run

HARNESS = "HELM"

_SCORING = ("run_spec", "stats", "per_instance_stats")
# The other files of a run's folder.
_COMPANIONS = frozenset(
    {*_SCORING, "scenario", "instances", "display_predictions", "display_requests"}
)
_SAMPLING = ("temperature", "max_tokens", "top_p", "stop_sequences")
# The fields of a perturbation that say nothing in a run's name.
_UNNAMED = ("robustness", "fairness", "_path")


def claim(files: Sequence[InputFile]) -> list[InputFile]:
    folders = {_folder(file) for file in files if _is_run(file)}
    return [
        file
        for file in files
        if _is_run(file) or (_folder(file) in folders and file.path.stem in _COMPANIONS)
    ]


def _is_run(file: InputFile) -> bool:
    head = file.head.lstrip()
    return head.startswith("{") and '"request_states"' in head and '"instance"' in head


def _folder(file: InputFile) -> str:
    return file.name.removesuffix(file.stored_name)


def read(files: list[InputFile]) -> Scenarios:
    runs = _with_scores(files)
    # A look ahead, one folder at a time: names and sizes depend on all of them.
    held: Counter[tuple[str, str]] = Counter()
    whole: Counter[tuple[str, str]] = Counter()
    for file, beside in runs.items():
        folder = _Folder(file.muted(), {stem: other.muted() for stem, other in beside.items()})
        for part, states in folder.parts.items():
            count, name = len(set(map(folder.question_id, states))), folder.name(part)
            held[name] += count
            whole[name] += max(count, sum(folder.stats.sizes(part).values()))
    sizes = {name: whole[name] for name in held if whole[name] > held[name]}
    return Scenarios((_Folder(*each).scenario(sizes) for each in runs.items()), list(held))


def _with_scores(files: list[InputFile]) -> dict[InputFile, dict[str, InputFile]]:
    """Each run, with the files that score it. Where runs share a folder, no name says whose."""
    folders: dict[str, list[InputFile]] = defaultdict(list)
    for file in files:
        folders[_folder(file)].append(file)
    found = {}
    for members in folders.values():
        runs = list(filter(_is_run, members))
        scoring = {f.path.stem: f for f in members if f.path.stem in _SCORING and f not in runs}
        for run in runs:
            found[run] = scoring if len(runs) == 1 or run.path.stem == "scenario_state" else {}
    return found


def _scenario(file: InputFile) -> str:
    """HELM names a run's folder after its scenario and model: `gsm:model=openai_gpt-4`."""
    folder = folder_of(file)
    name = folder if file.path.stem == "scenario_state" else file.path.stem
    scenario = name.partition("model=")[0].rstrip(",:")
    # Other benchmarks have subjects too: `mmlu_pro:subject=philosophy`.
    is_other = "=" in name and not name.startswith(("mmlu:", "mmlu-", "mmlu_subject", "mmlu="))
    return scenario if is_other else subject_in(scenario, folder) or scenario


class _Folder:
    def __init__(self, file: InputFile, beside: dict[str, InputFile]) -> None:
        self._file, self._files = file, [file, *beside.values()]
        document, self.stats = read_states(file), Stats(beside)
        self._adapter, self._scenario = document.adapter_spec, _scenario(file)
        self._numbers = {id(state): n for n, state in enumerate(document.request_states, 1)}
        if not self._numbers:
            raise InputError(f"{file.name}: it holds no requests. Run the scenario again.")
        self.parts: dict[Part, list[State]] = {}
        for state in sorted(document.request_states, key=lambda s: _rank(s.part)):
            self.parts.setdefault(state.part, []).append(state)
        self.has_other_splits = any(part.split != TEST for part in self.parts)
        names = self.stats.names
        # With or without the files of scores, the subjects of one run get the same main score.
        self._matches_labels = self._adapter.method == "multiple_choice_joint" and (
            not names or EXACT_MATCH in names
        )
        leads = self._matches_labels and names[:1] in ([], [EXACT_MATCH])
        self._renamed = {EXACT_MATCH: SOURCE_GRADER} if leads else {}

    def name(self, part: Part) -> tuple[str, str]:
        """The name of the main run, and what a part adds to it. MMLU's subjects share runs."""
        model, shared = self._adapter.model.replace("/", "_"), self._scenario in SUBJECTS
        main = TEST if shared else next(iter(self.parts)).split
        words = [] if part.split == main else [part.split]
        fields = dict(part.perturbation)
        words += [fields.pop("name", "perturbed")] if fields else []
        words += [text for name, text in fields.items() if not name.endswith(_UNNAMED)]
        stem = f"helm-{model}" if shared else f"helm-{self._scenario}-{model}"
        return stem, "".join(f"-{plain_name(word)}" for word in words)

    def question_id(self, state: State) -> str:
        return f"{self._scenario}/{state.instance.id or self._numbers[id(state)]}"

    def other_splits(self, part: Part) -> set[str]:
        """The keys of the questions that are only in other splits than this part's."""
        keys: dict[bool, set[str]] = defaultdict(set)
        for other, states in self.parts.items():
            keys[other.split == part.split].update(map(question_key, map(self.question_id, states)))
        return keys[False] - keys[True]

    def scenario(self, sizes: dict[tuple[str, str], int]) -> Scenario:
        """`sizes` has, by name, how many questions the runs have that lack some."""
        self._warn_of_gaps()
        return Scenario(
            self._file, (self._part(p, sizes) for p in self.parts), self.has_other_splits
        )

    def _part(self, part: Part, sizes: dict[tuple[str, str], int]) -> ScenarioPart:
        # Each trial asks every instance again, with other examples.
        asked = [
            Asked(self._place(s), self._numbers[id(s)], s.item(name, self._scenario), {})
            for name, s in {self.question_id(state): state for state in self.parts[part]}.items()
        ]
        return ScenarioPart(
            *self.name(part),
            part.split,
            self.other_splits(part),
            # Matching forgives white space, which may be all that a perturbation changed.
            [] if part.perturbation else asked,
            partial(self._evaluation, part, asked, sizes.get(self.name(part))),
        )

    def _warn_of_gaps(self) -> None:
        file, limit, main = self._file, self._adapter.max_eval_instances, self.stats.main
        if not self._matches_labels and not self.stats.names:
            file.warn(
                "its answers are not bare letters and came without per_instance_stats.json, so "
                "score them with `ledger grade`"
            )
        elif main and self.stats.names and main not in self.stats.names:
            file.warn(f"HELM's leaderboard ranks this scenario by {main}, which the run lacks")
        asked = {self.question_id(state) for states in self.parts.values() for state in states}
        if limit == len(asked):
            file.warn(
                f"max_eval_instances held it to {limit:,} instances, and HELM does not say of "
                "how many. Its figures cover only those"
            )

    def _evaluation(
        self,
        part: Part,
        asked: list[Asked],
        size: int | None,
        name: str,
        found: list[tuple[Asked, Known]],
    ) -> Evaluation:
        states = self.parts[part]
        settings: Json = {"harness": HARNESS, "shots": self._adapter.max_train_instances}
        settings |= {"split": part.split} if part.split != TEST else {}
        settings |= {"perturbation": dict(part.perturbation)} if part.perturbation else {}
        request = agreed([state.request for state in states])
        plan = Run(
            name=name,
            type="generation",
            model=self._adapter.model,
            sampling={name: request[name] for name in _SAMPLING if name in request} or None,
            settings=settings,
            benchmarks=[
                Benchmark("helm:" + ("mmlu" if self._scenario in SUBJECTS else self._scenario))
            ],
        )
        questions = _questions(asked, found)
        attempts = [self._attempt(state, questions[self.question_id(state)]) for state in states]
        return Evaluation(
            lambda: plan,
            self._files,
            attempts,
            self._claims(part, attempts),
            questions=size,
            continuous=self.stats.continuous,
        )

    def _place(self, state: State) -> str:
        return f"{self._file.name}, request {self._numbers[id(state)]}"

    def _attempt(self, state: State, question: Known) -> Attempt:
        place, given = self._place(state), self.stats.scores(state)
        scores = {name: Score(self._renamed.get(name, name), given[name]) for name in given}
        name = self._renamed.get(EXACT_MATCH, EXACT_MATCH)
        pattern = self._adapter.output_mapping_pattern
        if self._matches_labels and (match := state.exact_match(name, pattern)):
            if given.get(EXACT_MATCH, match.value) != match.value:
                self._file.warn(
                    "per_instance_stats.json has another exact_match than the reply and its "
                    "output_mapping give. The reply counts",
                    place,
                )
            scores[EXACT_MATCH] = match
        return Attempt(
            place=place,
            item=question.item,
            item_extra=question.extra or {},
            number=state.train_trial_index,
            generation=state.generation(),
            scores=list(scores.values()),
            error="no completion",
            key=question.key,
        )

    def _claims(self, part: Part, attempts: list[Attempt]) -> Iterator[tuple[str, Citation]]:
        """The totals of stats.json for the scores that the attempts have."""
        scores = list(dict.fromkeys(score.name for each in attempts for score in each.scores))
        keys: dict[str | None, dict[str, None]] = defaultdict(dict)
        for state, attempt in zip(self.parts[part], attempts, strict=True):
            keys[state.instance.sub_split][attempt.key or ""] = None
        sizes = self.stats.sizes(part)
        totals = {
            (self._renamed.get(name, name), sub): (name, mean)
            for name, sub, mean in self.stats.totals(part)
        }
        for score, sub in ((score, sub) for score in scores for sub in keys):
            if (score, sub) in totals:
                metric, mean = totals[score, sub]
                yield (
                    " ".join(filter(None, [self._scenario, part.split, sub, metric])),
                    Citation(
                        metric=metric,
                        value=mean,
                        source=HARNESS,
                        n=sizes.get(sub),
                        score=score,
                        statistic="mean",
                        benchmark=self._scenario,
                        model=self._adapter.model,
                        questions=list(keys[sub]),
                    ),
                )


def _questions(asked: list[Asked], found: list[tuple[Asked, Known]]) -> dict[str, Known]:
    """By id, each as the ledger has it, unless that has another reference."""
    questions = {
        str(r.item.question_id): Known(question_key(r.item.question_id), r.item) for r in asked
    }
    for row, known in found:
        if row.item.answer or known.item.reference_answer == row.item.reference_answer:
            questions[str(row.item.question_id)] = known
    return questions


def _rank(part: Part) -> tuple[bool, bool]:
    """Test comes before the other splits, and the original questions before perturbed ones."""
    return part.split != TEST, bool(part.perturbation)
