"""Any table of items, conversions, generations, verdicts or annotations."""

from collections.abc import Sequence

from ledger.producers.files.input_file import InputFile
from ledger.producers.files.tables import TABLE_SUFFIXES
from ledger.producers.ingest.batches import Tables

# What lies beside the data in a data set's folder.
_METADATA = frozenset(
    {"release.json", "croissant.json", "dataset_info.json", "dataset_infos.json", "state.json"}
    | {"dataset_dict.json", "manifest.json", "config.json"}
)


def claim(files: Sequence[InputFile]) -> list[InputFile]:
    return [
        file
        for file in files
        if file.named or (file.suffix in TABLE_SUFFIXES and file.path.name not in _METADATA)
    ]


def read(files: list[InputFile]) -> Tables:
    return Tables(files)
