"""The installed importers, in the order in which they claim files and load them.

An importer is a module with `claim(files)`, which returns those of the still unclaimed files that
it can read, and `read(files)`, which gives a `Batch`. If its files cannot be read apart, it also
has `group_of(file)`, which is equal for those that belong together.
"""

from collections.abc import Sequence
from typing import Protocol, cast

from ledger import entry_points
from ledger.producers.files.input_file import InputFile
from ledger.producers.ingest.batches import Batch

_HARNESSES = (
    *("lighteval", "lm_eval", "inspect_log", "tau_bench", "terminal_bench", "harbor", "swe_bench"),
    *("evalplus", "evalscope", "every_eval_ever", "ifeval", "promptfoo", "openai_batch"),
    *("mt_bench", "alpaca_eval"),
)
# From the most particular format to the most general. Importers of other packages claim first.
_CLAIM_LAST = (
    *("attestation_files", "cited_scores", "sample_sheets", *_HARNESSES),
    *("token_usage", "redux", "helm", "wide_table", "claim_table", "mmlu_pro", "split_file"),
    "plain_tables",
)

# Their files name questions or runs that a plain table of the same command may bring, so they
# claim before plain tables do, but load after them.
LOADED_LAST = ("token_usage", "claim_table", "split_file")

# --map says that a file is a plain table, so then no other format is tried.
TAKE_MAPPINGS = ("sample_sheets", "split_file", "plain_tables")

# The formats that are still recognised when --kind says what they are anyway.
OF_KIND = {
    "annotation": ("redux",),
    "generation": (*_HARNESSES, "helm", "wide_table"),
}


class Importer(Protocol):
    def claim(self, files: Sequence[InputFile]) -> list[InputFile]: ...

    def read(self, files: list[InputFile]) -> Batch: ...


def importers() -> list[str]:
    known = entry_points.installed("importers")
    return [*(name for name in known if name not in _CLAIM_LAST), *_CLAIM_LAST]


def importer(name: str) -> Importer:
    return cast(Importer, entry_points.load("importers", name))
