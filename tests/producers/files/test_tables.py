import codecs
import csv
import datetime
import gzip
import io
import json
import zipfile
from functools import partial
from random import Random

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
import zstandard

from ledger.errors import InputError
from ledger.producers.files import limits
from ledger.producers.files.archives import Archive
from ledger.producers.files.input_file import Reading
from ledger.producers.files.inputs import open_inputs
from ledger.producers.files.tables import read_table

KNOWN = frozenset({"id", "question", "response"})
ROWS = [
    {"id": "1", "question": "Café, or tea?", "response": ' a "b"\u2028c\nd '},
    {"id": "2", "question": "Why; not?", "response": "007"},
]


@pytest.fixture
def read(tmp_path):
    def read(name, content, **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        reading = Reading(known_columns=KNOWN, **options)
        with open_inputs([path], reading) as files:
            rows = [row for file in files for _, row in read_table(file)]
        read.warnings = reading.notices.lines()
        return rows

    return read


def as_csv(rows=ROWS, **dialect):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), **dialect)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def as_lines(rows=ROWS):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def as_zip(members, method=zipfile.ZIP_DEFLATED):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return stream.getvalue()


def as_workbook(**sheets):
    book, stream = openpyxl.Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(stream)
    return stream.getvalue()


def as_parquet(rows=ROWS):
    stream = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), stream)
    return stream.getvalue()


GRID = [list(ROWS[0]), *(list(row.values()) for row in ROWS)]
COLUMNS = {name: [row[name] for row in ROWS] for name in ROWS[0]}
SAVED = {
    "plain.csv": as_csv(),
    "semicolons.csv": as_csv(delimiter=";"),
    "tabs.tsv": as_csv(delimiter="\t"),
    "tabs-misnamed.CSV": as_csv(delimiter="\t"),
    "old-mac.csv": as_csv(lineterminator="\r", quoting=csv.QUOTE_ALL),
    "padded.csv": as_csv(quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "hint.csv": "sep=;\r\n" + as_csv(delimiter=";"),
    "title.csv": "Results, March\n\n" + as_csv(),
    "details.csv": "Exported,today,\nQuestion,all,\n" + as_csv(),
    "blank-rows.csv": as_csv().replace("\r\n", "\r\n\r\n,,\r\n  \r\n"),
    "trailing-separator.csv": as_csv(lineterminator=",\r\n"),
    "total.csv": as_csv() + "Total,,2\r\n",
    "fenced.csv": f"```csv\n{as_csv()}```\n",
    "bom.csv": codecs.BOM_UTF8 + as_csv().encode(),
    "utf-16.csv": as_csv().encode("utf-16"),
    "utf-16-unmarked.jsonl": as_lines().encode("utf-16-be"),
    "utf-32.json": json.dumps(ROWS).encode("utf-32"),
    "lines.jsonl": as_lines(),
    "lines.json": as_lines(),
    "no-suffix": as_lines(),
    "crlf.jsonl": "\ufeff" + as_lines().replace("}\n", "}\r\n\r\n"),
    "array.json": json.dumps(ROWS),
    "array.jsonl": json.dumps(ROWS, indent=2),
    "stream.jsonl": "".join(json.dumps(row, indent=1) for row in ROWS),
    "wrapped.json": json.dumps({"version": 1, "data": ROWS}),
    "columns.json": json.dumps(COLUMNS),
    "pandas.json": json.dumps({name: dict(enumerate(cells)) for name, cells in COLUMNS.items()}),
    "pandas-split.json": json.dumps({"columns": GRID[0], "index": [0, 1], "data": GRID[1:]}),
    "lines.jsonl.gz": b"".join(gzip.compress(as_lines([row]).encode()) for row in ROWS),
    "lines.jsonl.zst": b"".join(zstandard.compress(as_lines([row]).encode()) for row in ROWS),
    "one.zip": as_zip({"a/b.csv": as_csv(), "__MACOSX/a/._b.csv": "\0\1", ".DS_Store": "x"}),
    "rows.parquet": as_parquet(),
    "parquet.zip": as_zip({"rows.parquet": as_parquet()}),
    "book.xlsx": as_workbook(notes=[["read me"]], rows=[["Title"], [], *GRID]),
}


@pytest.mark.parametrize("name", SAVED)
def test_every_way_of_saving_gives_the_same_rows(read, name):
    assert read(name, SAVED[name]) == ROWS


@pytest.mark.parametrize("save", [as_csv, as_lines])
def test_windows_1252_is_read_and_the_guess_reported(read, save):
    rows = [{"id": "1", "question": "Is the café’s “crème brûlée” – at 5 € – too dear?"}]
    assert read("a", save(rows * 2).encode("cp1252"))[:1] == rows
    assert "read as Windows-1252, a guess" in read.warnings[0]


@pytest.mark.parametrize("save", [as_csv, as_lines, partial(json.dumps, ensure_ascii=False)])
@pytest.mark.parametrize("lines_before", [0, 12_000])
@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Wie groß ist Köln?", "cp1252"),
        ("Сколько будет два плюс два", "cp1251"),
        ("日本の首都はどこですか。表を見なさい", "shift_jis"),
        ("中国的首都是哪里", "gbk"),
        ("한국의 수도는 어디입니까", "cp949"),
        ("日本の首都 😀", "utf-16-le"),
    ],
)
def test_an_encoding_is_found_however_late_it_shows(read, save, lines_before, text, encoding):
    rows = [{"id": "1", "question": "What is the capital of France? " * 3}] * (1 + lines_before)
    rows.append({"id": "2", "question": text})
    assert read("a", save(rows).encode(encoding)) == rows
    assert "not UTF-8; read as" in read.warnings[0]


def test_a_named_encoding_is_used_without_a_warning(read):
    rows = [{"id": "1", "question": "Café déjà vu"}]
    assert read("a.csv", as_csv(rows).encode("mac_roman"), encoding="mac_roman") == rows
    assert not read.warnings


LOOKALIKES = ["\x1b$B$3$s\x1b(B", "~{<:Ky2;S{#,~}", "a+AGEAYgBj-", "\x1b[1m\b\b", "Ã©", "\ufeff"]
LOOKALIKES += ['<meta charset="shift_jis">', '<meta charset="utf-16">', "# coding: cp1251"]


def test_utf8_is_read_as_utf8_whatever_it_quotes(read):
    random = Random(0)
    for _ in range(200):
        parts = random.choices([*LOOKALIKES, "é", "語", "plain " * 50], k=random.randint(1, 6))
        rows = [{"id": "1", "question": "".join(parts)}]
        assert read("a.csv", as_csv(rows)) == rows


def test_nan_and_lone_surrogates_are_repaired_and_reported(read):
    text = '{"id": 1}\n{"id": NaN, "a": [1e999], "b": "x\\ud83d", "c": "\\ud83d\\ude00"}\n'
    assert read("a.jsonl", text)[1] == {"id": None, "a": [None], "b": "x\ufffd", "c": "😀"}
    assert [warning.split("a.jsonl, ")[1][:11] for warning in read.warnings] == [
        "line 2: NaN",
        "line 2: hal",
    ]


def test_quotes_in_unquoted_tsv_stay_in_the_text(read):
    assert read("a.tsv", 'id\tresponse\n1\t"No," she said\n') == [
        {"id": "1", "response": '"No," she said'}
    ]


def test_typed_cells_become_json_values(read):
    row = {"id": 1, "at": datetime.date(2024, 5, 6), "raw": b"text", "x": float("nan")}
    expected = {"id": 1, "at": "2024-05-06", "raw": "text", "x": None}
    assert read("a.parquet", as_parquet([row])) == [expected]


def test_text_that_a_library_stored_as_a_formula_is_not_lost(read):
    book = as_workbook(rows=[["id", "response"], [1, "=2+2 is 4"], [2, None]])
    assert read("a.xlsx", book) == [{"id": 1, "response": "=2+2 is 4"}, {"id": 2, "response": None}]


def test_an_array_longer_than_the_read_buffer_keeps_its_lines(read):
    rows = [{"id": number, "response": "é" * 999} for number in range(3000)]
    text = json.dumps(rows, indent=1)
    assert read("a.json", text) == rows
    with pytest.raises(InputError, match=r"line 11999: invalid JSON"):
        read("a.json", text.replace('"id": 2999', '"id": oops'))


BROKEN = {
    "short.tsv": ("id\tq\ta\tv\tr\n1\tqa\tYes\tr\n", "line 2: the header has 5 .* has 4"),
    "long.csv": ("id,response\n1,a\n2,b, c\n", "line 3: the header has 2 .* has 3"),
    "quote.csv": ('id,response\n1,"a\n2,b\n', "line 2: a quoted value does not close"),
    "twice.csv": ("id,response,response\n1,a,b\n", "line 1: two columns are named"),
    "twice.jsonl": ('{"id": 1}\n{"id": 1, "id": 2}\n', "line 2: the key 'id' occurs twice"),
    "spaced.jsonl": ('{"id": 1}\n{"id" : 1, "id": 2}\n', "line 2: the key 'id' occurs twice"),
    "tabbed.jsonl": ('{"id": 1}\n{"id"\t :1, "id": 2}\n', "line 2: the key 'id' occurs twice"),
    "inner.json": ('[{"a": {"b": 1, "b": 2}}]', "line 1: the key 'b' occurs twice"),
    "cut.jsonl": ('{"id": 1}\n{"id": 2, "respo', "line 2: invalid JSON.*cut short"),
    "cut.json": ('[{"id": 1},\n{"id": 2}', "line 2: invalid JSON.*cut short"),
    "python.jsonl": ("{'id': 1}\n", "line 1: invalid JSON.*Python"),
    "scalar.jsonl": ('{"id": 1}\n17\n', "line 2: the line holds '17'"),
    "mixed.csv": ("id,q\n1,é\n".encode() + b"2,\xe9\n", "line 3: this line is not UTF-8"),
    "mixed.jsonl": ('{"q": "é"}\n'.encode() + b'{"q": "\xe9"}', "line 2: this line is not UTF-8"),
    "marked.csv": (codecs.BOM_UTF8 + b"id,q\n" + b"1,\xe9\n" * 9, "line 2: this line is not UTF-8"),
    "cut.jsonl.gz": (gzip.compress(as_lines().encode())[:-9], "cut short"),
    "cut.jsonl.zst": (zstandard.compress(as_lines().encode())[:-2], "cut short"),
    "cut.zip": (as_zip({"a.csv": as_csv()})[:-30], "not a whole zip"),
    "cut.parquet": (as_parquet()[:-20], "cannot be read as Parquet"),
    "pointer.csv": ("version https://git-lfs.github.com/spec/v1\noid x\n", "git lfs pull"),
    "old.xls": (b"\xd0\xcf\x11\xe0" + bytes(600), "old or password-protected Excel"),
    "two.xlsx": (as_workbook(a=GRID, b=GRID), "sheets 'a', 'b' could each be the table"),
    "deep.jsonl": ('{"a": ' + "[" * 60 + "]" * 60 + "}\n", "line 1: .* limit of 48 levels"),
    "deeper.json": ("[" * 100_000, "line 1: .* limit of 48 levels"),
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_file_is_refused_with_its_place_and_cause(read, name):
    content, message = BROKEN[name]
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read(name, content)


@pytest.mark.parametrize(
    ("name", "start", "line"),
    [("a.jsonl", '{"id": 1}\n{"id": "', 2), ("a.json", '[\n{"id": "', 2), ("a.csv", "id\n\n", 3)],
)
def test_a_row_past_the_limit_is_refused(read, monkeypatch, name, start, line):
    monkeypatch.setattr(limits, "ROW_BYTES", limits.MIB)
    with pytest.raises(InputError, match=f"line {line}: the row is longer than the limit"):
        read(name, start + "x" * 3 * limits.MIB)


@pytest.mark.parametrize(
    "pack", [gzip.compress, zstandard.compress, lambda data: as_zip({"a.jsonl": data})]
)
def test_expansion_past_the_limit_is_refused(read, monkeypatch, pack):
    monkeypatch.setattr(limits, "EXPANSION_FLOOR", limits.MIB)
    with pytest.raises(InputError, match="expands to more than 500 times its size"):
        read("a", pack(b"\n" * 8 * limits.MIB))


def test_a_zip_member_in_zstd_is_read_and_its_checksum_checked(tmp_path):
    text = as_lines().encode()
    frames = zstandard.compress(text[:9]) + zstandard.compress(text[9:])
    data = bytearray(as_zip({"a.jsonl": frames}, zipfile.ZIP_STORED))
    central = data.index(b"PK\x01\x02")
    data[central + 10] = 93
    data[central + 24 : central + 28] = len(text).to_bytes(4, "little")

    def member():
        (tmp_path / "log.eval").write_bytes(data)
        with open_inputs([tmp_path / "log.eval"], Reading()) as (file,):
            return Archive(file).read("a.jsonl")

    with pytest.raises(InputError, match="bad CRC"):
        member()
    data[central + 16 : central + 20] = zipfile.crc32(text).to_bytes(4, "little")
    assert member() == text


def test_a_folder_is_walked_by_name_without_litter_or_loops(tmp_path):
    for name in ("b/2.csv", "a.csv.gz", ".git/config", "b/~$open.xlsx"):
        (tmp_path / "set" / name).parent.mkdir(exist_ok=True, parents=True)
        (tmp_path / "set" / name).write_text("id\n")
    (tmp_path / "set/b/loop").symlink_to(tmp_path / "set")
    with open_inputs([tmp_path / "set"], Reading()) as files:
        assert [str(file.path) for file in files] == ["set/a.csv", "set/b/2.csv"]


def test_parquet_times_keep_their_nanoseconds(read):
    moment, text = 1700000000123456789, "2023-11-14T22:13:20.123456789"
    stamp, span = pyarrow.timestamp("ns"), pyarrow.duration("ns")
    cases = {
        "stamp": (moment, stamp, text),
        "whole": (1700000000 * 10**9, stamp, "2023-11-14T22:13:20"),
        "early": (-1, stamp, "1969-12-31T23:59:59.999999999"),
        "zoned": (moment, pyarrow.timestamp("ns", "+01:00"), "2023-11-14T23:13:20.123456789+01:00"),
        "time": (3600 * 10**9 + 1, pyarrow.time64("ns"), "01:00:00.000000001"),
        "span": (1500000001, span, "0:00:01.500000001"),
        "list": ([moment, None], pyarrow.list_(stamp), [text, None]),
        "large": ([moment], pyarrow.large_list(stamp), [text]),
        "fixed": ([moment], pyarrow.list_(stamp, 1), [text]),
        "map": ([("a", moment)], pyarrow.map_(pyarrow.string(), stamp), [["a", text]]),
        "struct": (
            {"at": [moment], "n": 1},
            pyarrow.struct({"at": pyarrow.list_(stamp), "n": pyarrow.int8()}),
            {"at": [text], "n": 1},
        ),
    }
    columns = {name: pyarrow.array([cell] * 300, kind) for name, (cell, kind, _) in cases.items()}
    stream = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.table(columns), stream)
    assert read("a.parquet", stream.getvalue()) == [{n: c[2] for n, c in cases.items()}] * 300


def test_a_date_in_a_workbook_is_read_without_a_time(read):
    rows = [["id", "response"], [1, datetime.date(2020, 1, 2)]]
    rows.append([2, datetime.datetime(2020, 1, 2, 3, 4)])
    found = [row["response"] for row in read("a.xlsx", as_workbook(rows=rows))]
    assert found == ["2020-01-02", "2020-01-02T03:04:00"]


def test_a_repeated_key_is_found_whatever_the_texts_hold(read):
    random = Random(0)

    def text():
        return "".join(random.choices(['"', ":", "\\", " ", "a", '":'], k=random.randrange(4)))

    repeated = 0
    for _ in range(600):
        pairs = [(f"k{text()}", text()) for _ in range(random.randrange(1, 4))]
        pairs += [(random.choice(pairs)[0], text())] * random.randrange(2)
        colon = random.choice([":", ": ", ": ", " : "])
        line = "{" + ", ".join(colon.join(map(json.dumps, pair)) for pair in pairs) + "}\n"
        if len(dict(pairs)) == len(set(pairs)):  # a key may be repeated with its value
            assert read("a.jsonl", '{"id": 1}\n' + line)[1] == dict(pairs)
        else:
            repeated += 1
            with pytest.raises(InputError, match=r"line 2: the key .* occurs twice"):
                read("a.jsonl", '{"id": 1}\n' + line)
    assert 150 < repeated < 400
