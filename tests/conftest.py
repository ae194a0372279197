"""Fixtures for every test: an isolated home, the CLI in process, and the shared material."""

import json
import os
import shutil
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from click.testing import CliRunner

from ledger.cli import main
from ledger.log.log import Log
from ledger.log.relations import reading, workers

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared"
TOOLS = Path.home() / ".cache/evalledger/tools/bin"

# A shell starts background jobs with Ctrl-C ignored, and children would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

STAND_IN_STEPS = [
    ("items.jsonl", "items", None),
    ("conversions.jsonl", "conversions", "items"),
    ("closed_generations.jsonl", "closed", "items"),
    ("generations.jsonl", "open", "conversions"),
    ("judgements.jsonl", "panel", "open"),
    ("split.json", "split", "conversions"),
]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _strict((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _strict((yield))


def _strict(report):
    """Where everything should be installed, a skip is a failure."""
    if report.skipped and os.environ.get("LEDGER_TEST_STRICT"):
        report.outcome = "failed"
        report.longrepr = f"skipped, but LEDGER_TEST_STRICT is set: {report.longrepr}"
    return report


def program(name):
    """The path of an outside program, or a skip."""
    found = shutil.which(name) or shutil.which(name, path=TOOLS)
    return found or pytest.skip(f"{name} is not installed")


def run_cli(*arguments, code=0, input=None):
    """Run `ledger` in process and check its exit code. `.json` parses what it printed."""
    result = CliRunner().invoke(main, list(map(str, arguments)), input, catch_exceptions=False)
    assert code is None or result.exit_code == code, result.output
    if "--json" in arguments and result.stdout.strip():
        result.json = json.loads(result.stdout)
    return result


def said(*arguments, code=0):
    """What `ledger` prints under --json."""
    return run_cli(*arguments, "--json", code=code).json


def write_jsonl(path, rows):
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return Path(path)


def forget_releases():
    """As on another computer with the same key, where nothing stops a second history."""
    shutil.rmtree(Path(os.environ["LEDGER_HOME"], "released"), ignore_errors=True)


@pytest.fixture(autouse=True)
def isolated(tmp_path, tmp_path_factory, monkeypatch):
    """Each test works in an empty folder, as a user who has no key yet."""
    for name in ("LEDGER_URL", "LEDGER_KEY", "LEDGER_PASSPHRASE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("LEDGER_HOME", str(tmp_path_factory.mktemp("home")))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cli():
    return run_cli


@pytest.fixture
def log():
    """A new ledger in the working folder, which the CLI finds too."""
    with Log.create() as opened:
        yield opened


@pytest.fixture
def pooled(monkeypatch):
    """Any log is read as a large one is: by workers, and with a cache of what they decoded."""
    monkeypatch.setattr(workers, "cores", lambda: 2)
    monkeypatch.setattr(workers, "_started", type(workers._started)())
    monkeypatch.setattr(reading, "LARGE_BYTES", 1)
    monkeypatch.setattr(reading, "_TASK_BYTES", 500)


@pytest.fixture(params=["small", "large"])
def any_size(request):
    if request.param == "large":
        request.getfixturevalue("pooled")


@pytest.fixture(scope="session")
def shared():
    if not (SHARED / "data").is_dir():
        pytest.skip("../shared is not here")
    return SHARED


@dataclass
class StandIn:
    inputs: Path
    folder: Path
    release: Path
    key: str


@pytest.fixture(scope="session")
def stand_in(shared, tmp_path_factory):
    """The full-size synthetic study, recorded, graded and released once. Change none of it."""
    inputs, folder, home = (tmp_path_factory.mktemp(name) for name in ("inputs", "study", "home"))
    subprocess.run([sys.executable, shared / "tools/make_study.py", inputs], check=True)
    with pytest.MonkeyPatch.context() as patch:
        for name in ("LEDGER_URL", "LEDGER_KEY", "LEDGER_PASSPHRASE"):
            patch.delenv(name, raising=False)
        patch.setenv("LEDGER_HOME", str(home))
        patch.chdir(folder)
        run_cli("init")
        for file, run, on in STAND_IN_STEPS:
            run_cli("record", inputs / file, "--run", run, *(["--on", on] if on else []))
        run_cli("grade", "closed", "--rule", "choice")
        run_cli("release", "v1", "--compare", "open:closed")
        key = run_cli("key", "show").stdout.strip()
    return StandIn(inputs, folder, folder / "dist/v1", key)
