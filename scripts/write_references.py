"""Rewrite the files that are made from structs, columns and models, after a change to those."""

import json
from pathlib import Path

from ledger.log.store import models, sqlite
from ledger.schemas.json_schemas import documents
from ledger.schemas.table_page import table_page

ROOT = Path(__file__).resolve().parent.parent
FOLDER = ROOT / "schemas" / "json"

if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name, schema in documents().items():
        text = json.dumps(schema, indent=2, ensure_ascii=False)
        (FOLDER / name).write_text(text + "\n", encoding="utf-8")
    (ROOT / "docs/tables.md").write_text(table_page(), encoding="utf-8")
    sqlite.TABLES.write_text(models.sqlite_script(), encoding="utf-8")
