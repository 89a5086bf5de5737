"""The same rows, saved in many ways, make the same snapshot."""

import gzip
import zipfile
from datetime import date

import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter
from polars.testing import assert_frame_equal
from support.inputs import loans, rows_of, take

from driftline.compute.errors import InputError
from driftline.compute.values import category_labels, parse_numbers

BOOK = loans(range(20)).drop("loan_id")
CSV = BOOK.write_csv()
HEADER, _, BODY = CSV.partition("\n")
FEATURES = ["age", "income", "city"]


def read(path, **settings):
    rows = rows_of(
        take({"source": path, **settings}, time="applied", target="bad", features=FEATURES).current
    )
    numbers = [
        pl.Series(n, parse_numbers(category_labels(rows[n].to_arrow()))[0]) for n in ("age", "income", "bad")
    ]
    return rows.with_columns(*numbers, city=pl.Series(category_labels(rows["city"].to_arrow())))


def assert_is_the_book(path, **settings):
    assert_frame_equal(
        read(path, **settings), BOOK, check_dtypes=False, check_column_order=False, check_exact=True
    )


def with_income(spell, separator=","):
    return BOOK.with_columns(pl.Series("income", [spell(value) for value in BOOK["income"]])).write_csv(
        separator=separator
    )


TEXTS = {
    "bom and crlf": "\ufeff" + CSV.replace("\n", "\r\n"),
    "old mac": CSV.replace("\n", "\r"),
    "tabs": BOOK.write_csv(separator="\t"),
    "pipes, all quoted": BOOK.write_csv(separator="|", quote_style="always"),
    "decimal comma": BOOK.write_csv(separator=";", decimal_comma=True),
    "quoted decimal comma": with_income(lambda value: str(value).replace(".", ",")),
    "thousands points": with_income(lambda value: f"{value:,}".translate({44: ".", 46: ","}), ";"),
    "thousands commas": with_income(lambda value: f"${value:,}"),
    "padded": with_income(lambda value: f"{value:>14}"),
    "spaces after commas": "\n".join(
        ", ".join(f'"{cell}"' for cell in row) for row in [BOOK.columns, *BOOK.rows()]
    ),
    "title": f"Loan book, January\n\nRows,100\n\n{CSV}",
    "separator line": "sep=;\n" + BOOK.write_csv(separator=";"),
    "group names": f"When,Applicant,,,Outcome\n{CSV}",
    "units": f"{HEADER}\n,years,EUR,,flag\n{BODY}",
    "dashes for units": f"{HEADER}\n,-,-,,-\n{BODY}",
    "empty rows": f"{HEADER}\n,,,,\n   \n{BODY}\n\n,,,,\n",
    "joined end to end": BOOK[:40].write_csv() + "\ufeff" + BOOK[40:].write_csv(),
    "total": f"{CSV}Total,4000,99999,,30\n",
    "empty columns": CSV.replace("\n", ",,\n"),
    "trailing separator on rows only": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "pandas index": BOOK.to_pandas().to_csv(),
    "other header spelling": f" Applied ,AGE,Income , City,Bad\n{BODY}",
    "day first": BOOK.write_csv(date_format="%d.%m.%Y"),
    "month first": BOOK.write_csv(date_format="%-m/%-d/%y"),
}


@pytest.mark.parametrize("way", TEXTS)
def test_text_files(tmp_path, way):
    (tmp_path / "loans.CSV").write_bytes(TEXTS[way].encode())
    assert_is_the_book(tmp_path / "loans.CSV")


def write_zip(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("export/loans.tsv", TEXTS["tabs"])
        archive.writestr("__MACOSX/._loans.tsv", "junk")


WRITERS = {
    "csv.gz": lambda path: path.write_bytes(gzip.compress(CSV.encode())),
    "zip": write_zip,
    "pq": BOOK.with_columns(
        pl.col("city").cast(pl.Categorical), pl.col("applied").cast(pl.Datetime)
    ).write_parquet,
    "parquet": BOOK.with_columns(pl.col("income").cast(pl.Decimal(12, 2)), pl.col("bad") == 1).write_parquet,
    "jsonl": BOOK.write_ndjson,
    "arrow": BOOK.write_ipc,
    "arrows": BOOK.write_ipc_stream,
    "xlsx": BOOK.write_excel,
}


@pytest.mark.parametrize("ending", WRITERS)
def test_formats_whole_and_cut_short(tmp_path, ending):
    path = tmp_path / f"loans [1].{ending}"
    WRITERS[ending](path)
    assert_is_the_book(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2 + 1])
    with pytest.raises(InputError, match=r"loans \[1\]"):
        read(path)


def test_a_workbook_laid_out_for_people(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "loans.xlsx") as book:
        book.add_worksheet("Notes").write(0, 0, "Exported for the validators")
        sheet = book.add_worksheet("Data")
        sheet.write(1, 1, "Loan book")
        BOOK.write_excel(book, sheet, position=(3, 1))
        sheet.write_row(len(BOOK) + 5, 1, ["Total", 4000, 99999])
    assert_is_the_book(tmp_path / "loans.xlsx")


def test_two_data_sheets_need_a_choice(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "loans.xlsx") as book:
        BOOK.head(50).write_excel(book, "Old")
        BOOK.write_excel(book, "New")
    with pytest.raises(InputError, match=r"'Old', 'New'\. Choose one with sheet"):
        read(tmp_path / "loans.xlsx")
    assert_is_the_book(tmp_path / "loans.xlsx", sheet="new")
    assert_is_the_book(tmp_path / "loans.xlsx", sheet=2)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_are_named_and_never_guessed(tmp_path, encoding):
    (tmp_path / "loans.csv").write_text(CSV, encoding)
    with pytest.raises(InputError, match="set encoding"):
        read(tmp_path / "loans.csv")
    assert_is_the_book(tmp_path / "loans.csv", encoding=encoding)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CSV + "2026-01-20,secret\n", "row 102 has 2 cells"),
        (BODY, "no header row"),
        ('applied,note\n2026-01-01,"secret\n2026-01-02,fine\n', "never closed"),
        (CSV.replace("city", "age", 1).replace("bad", "city", 1), "two columns named 'age'"),
        (CSV + "secret,1,2,x,0\n", "shaped like 'aaaaaa'"),
    ],
    ids=["ragged", "headless", "open quote", "repeated column", "no date"],
)
def test_broken_text_names_its_cause_and_no_cell(tmp_path, text, cause):
    (tmp_path / "loans.csv").write_text(text)
    with pytest.raises(InputError, match=cause) as raised:
        take(tmp_path / "loans.csv", time="applied")
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize("separator", ";\t")
def test_thousands_or_fractions_are_not_guessed(tmp_path, separator):
    path = tmp_path / "loans.csv"
    path.write_text("age;limit\n30;1.250\n40;12.500\n".replace(";", separator))
    with pytest.raises(InputError, match=r"'limit'.*Set decimal"):
        take(path)
    assert rows_of(take({"source": path, "decimal": ","}).current)["limit"].to_list() == [1250, 12500]
    fractions = rows_of(take({"source": path, "decimal": "."}).current)["limit"]
    assert fractions.cast(float).to_list() == [1.25, 12.5]
    path.write_text("rate;limit\n0,5;1.250\n1,5;12.500\n")
    assert rows_of(take(path).current)["limit"].to_list() == [1250, 12500]


def test_in_a_single_column_an_empty_row_is_a_missing_value(tmp_path):
    (tmp_path / "one.csv").write_text('x\n1\n\n2\n""\n')
    assert rows_of(take(tmp_path / "one.csv").current)["x"].to_list() == [1, None, 2, None]


def test_only_plain_numbers_are_typed(tmp_path):
    cells = {
        "plain": ["0.5", "-3", "1e-05"],
        "zip": ["01234", "10115", "0"],
        "region": ["NA", "1", "2"],
        "card": ["4111111111111111111", "1", "2"],
        "phone": ["+48123", "1", "2"],
        "code": ["1E5", "1", "2"],
    }
    pl.DataFrame(cells).write_csv(tmp_path / "codes.csv")
    rows = rows_of(take(tmp_path / "codes.csv", features=["*"]).current)
    assert rows.to_dict(as_series=False) == cells | {"plain": [0.5, -3, 1e-5]}


@pytest.mark.parametrize("ending", ["csv", "parquet", "jsonl"])
def test_odd_column_names(tmp_path, ending):
    names = ["a", "a.b", "a b", "a_b", "A", "x[0]", "*", "^a$", "收入", "feature", 'say "hi"']
    table = pa.table([[n, n + 1] for n in range(len(names))], names)
    frame, path = table.to_pandas(), tmp_path / f"odd.{ending}"
    if ending == "jsonl":
        frame.to_json(path, orient="records", lines=True)
    else:
        getattr(frame, f"to_{ending}")(path, index=False)
    snapshot = take({"source": path, "where": '"a.b" > 1 AND "^a$" > 0'}).current
    assert rows_of(snapshot).to_arrow().to_pylist() == table.to_pylist()[1:]


def test_hive_folders_are_columns(tmp_path):
    BOOK.write_parquet(tmp_path / "book", partition_by="applied")
    for path in (tmp_path / "book").rglob("*.parquet"):
        pl.read_parquet(path, hive_partitioning=False).drop("applied", strict=False).write_parquet(path)
    (tmp_path / "book" / "_SUCCESS").touch()
    (tmp_path / "book" / "README.txt").write_text("Loans by day")
    assert_is_the_book(tmp_path / "book")
    assert read(tmp_path / "book" / "applied=*-02")["applied"].unique().to_list() == [date(2026, 1, 2)]
