"""Recording an Inspect task while it runs."""

import logging
from pathlib import PurePosixPath

from ledger.log.log import Log
from ledger.log.transaction import Transaction
from ledger.producers.files.input_file import InputFile, Reading
from ledger.producers.files.notices import Notices
from ledger.producers.importers.inspect_ai.logs import read
from ledger.producers.ingest.loading.evaluations import load_unfinished
from ledger.producers.ingest.writing.job import Job
from ledger.producers.ingest.writing.report import RecordOptions
from ledger.study.recording import record_paths

_log = logging.getLogger(__name__)


class LiveLog:
    """`spec` and `plan` are the JSON of the log's header. Without a plan, it waits for the log."""

    def __init__(self, spec: bytes, plan: bytes | None) -> None:
        self._header = plan and b'"eval": %s, "plan": %s' % (spec, plan)
        self._name: str | None = None
        self._log = Log.open_or_create()

    def add(self, sample: bytes) -> None:
        if not self._header:
            return
        text = b'{%s, "samples": [%s]}' % (self._header, sample)
        path, reading = PurePosixPath("sample.json"), Reading("utf-8")
        file = InputFile("the sample", path, True, len(text), reading, lambda: iter([text]))

        def work(tx: Transaction) -> str:
            job = Job(self._log, tx, RecordOptions(), Notices())
            return load_unfinished(job, read([file]).logs[0], self._name)

        self._name = self._log.write(work)

    def finish(self, location: str) -> None:
        """The log has the last word. A sample that it gives otherwise shows as superseded."""
        with self._log as log:
            options = RecordOptions(run=self._name, supersede=True)
            for warning in record_paths(log, [location.removeprefix("file://")], options).warnings:
                _log.warning("%s", warning)
