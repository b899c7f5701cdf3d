"""Files as people save them, for `data_file` and for `score`."""

import csv
import io
import json
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lm_eval_analogy import InputError, load_results
from lm_eval_analogy.data import tables
from lm_eval_analogy.data.datasets import in_order
from lm_eval_analogy.data.generations import read_generations
from lm_eval_analogy.data.sentences import read_sentences
from tests.helpers import ROOT, figures, results, samples

SENTENCES = ["When it rains, it pours; café.", '"Stop," she said.', "NA", "null", "007", "=SUM(A1)"]
PAIRS = [[source, text] for source in SENTENCES[:3] for text in SENTENCES[1:]]


def delimited(rows, separator=",", end="\n", **options):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator=end, **options).writerows(rows)
    return text.getvalue().encode()


def workbook(*sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


def objects(rows):
    return [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]


def widened(rows):
    return [[str(n) if n else "id", *row, "a, b" if n else "notes"] for n, row in enumerate(rows)]


def titled(rows):
    return [["My sentences, 2027"], [], *rows]


def shouted(rows):
    return [[f" {name.upper()} " for name in rows[0]], *rows[1:]]


def gappy(rows):
    return [line for row in rows for line in ([], row, [""] * len(row))]


FORMS = {
    "clean.csv": delimited,
    "bom.csv": lambda rows: b"\xef\xbb\xbf" + delimited(rows),
    "crlf.CSV": lambda rows: delimited(rows, end="\r\n"),
    "fenced.csv": lambda rows: b"```csv\n" + delimited(rows) + b"```\n",
    "quoted.csv": lambda rows: delimited(rows, quoting=csv.QUOTE_ALL),
    "semicolons.csv": lambda rows: delimited(widened(rows), ";"),
    "tabs.tsv": lambda rows: delimited(widened(rows), "\t"),
    "bare.tsv": lambda rows: "".join("\t".join(row) + "\n" for row in widened(rows)).encode(),
    "header.csv": lambda rows: delimited(shouted(rows)),
    "title.csv": lambda rows: delimited(titled(rows)),
    "gaps.csv": lambda rows: delimited(gappy(rows)),
    "extra.csv": lambda rows: delimited(widened(rows)),
    "all.csv": lambda rows: (
        b"\xef\xbb\xbf" + delimited(gappy(titled(shouted(widened(rows)))), ";", "\r\n")
    ),
    "clean.xlsx": lambda rows: workbook(rows),
    "all.xlsx": lambda rows: workbook(
        [["Notes on this file."]], gappy(titled(shouted(widened(rows))))
    ),
    "objects.json": lambda rows: json.dumps(objects(shouted(widened(rows))), indent=1).encode(),
    "wrapped.json": lambda rows: json.dumps({"data": objects(rows)}).encode(),
    "columns.json": lambda rows: json.dumps(
        {name: list(rest) for name, *rest in zip(*rows, strict=True)}
    ).encode(),
    "lines.jsonl": lambda rows: (
        b"\xef\xbb\xbf" + "\r\n\r\n".join(map(json.dumps, objects(rows))).encode()
    ),
}


def saved(name, content):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return Path(name)


@pytest.mark.parametrize("name", FORMS)
def test_sentences_in_every_form(name):
    rows = [["sentence"], *([sentence] for sentence in SENTENCES)]
    assert read_sentences(saved(name, FORMS[name](rows)), None) == in_order(SENTENCES)


@pytest.mark.parametrize("name", FORMS)
def test_generations_in_every_form(name):
    (found,) = read_generations(saved(name, FORMS[name]([["source", "generation"], *PAIRS])))
    assert found.replies == dict.fromkeys(SENTENCES[:3], SENTENCES[1:])


COMMAS = ["When it rains, it pours.", "Easy come, easy go.", '"Stop," she said, twice.']


@pytest.mark.parametrize(
    ("name", "before", "column"),
    [
        ("a.csv", "text\n", None),
        ("a.csv", "Proverbs, old and new\n\nSource\n", None),
        ("a.csv", "proverb\n", None),
        ("a.csv", "", None),
        ("a.csv", "My list\nWise Old Saying\n", "wise old saying"),
        ("a.txt", "", None),
    ],
)
def test_a_single_column_with_commas_stays_whole(name, before, column):
    assert read_sentences(saved(name, before + "\n".join(COMMAS)), column) == in_order(COMMAS)


def test_plain_text_and_json_lists():
    assert read_sentences(saved("a.txt", "Cafe\u0301."), None) == ["Caf\u00e9."]
    sentences = [*SENTENCES, '"All in quotes."']
    assert read_sentences(saved("a.txt", "\r\n\r\n".join(sentences)), None) == in_order(sentences)
    assert read_sentences(saved("a.json", json.dumps(sentences)), None) == in_order(sentences)


@settings(derandomize=True, deadline=None, database=None, max_examples=150)
@given(
    st.lists(
        st.text('ab ,;"\n\t|é', min_size=1).map(lambda text: f"x{text}."), min_size=1, max_size=5
    ),
    st.sampled_from(",;\t"),
    st.booleans(),
)
def test_whatever_a_csv_writer_wrote_is_read_back(tmp_path_factory, sentences, separator, wide):
    rows = [["source"], *([sentence] for sentence in sentences)]
    path = saved(
        tmp_path_factory.getbasetemp() / "a.csv",
        delimited(widened(rows) if wide else rows, separator),
    )
    assert read_sentences(path, None) == in_order(sentences)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "source,text\nA book,A cat.\n", "ambiguous.*data_column"),
        ("a.csv", "Title\nid,proverb\n1,A cat.\n2,A dog.\n", "id, proverb.*data_column"),
        ("a.csv", "1,A cat sat down.\n2,A dog sat down.\n", "no column is named"),
        ("a.csv", "My list\nproverb\nA cat sat.\nA dog sat.\n", "unclear where"),
        ("a.csv", "Time is money\nHaste makes waste\n", "unclear where"),
        ("a.txt", "Sentence\nA cat sat.\n", "plain text has no header"),
        ("a.csv", "A cat sat.\nText\nA dog sat.\n", "could be the header"),
        ("a.csv", "Time flies\nA cat sat.\nA dog sat.\n", "unclear where"),
        ("a.csv", "text,Text\nA.,B.\n", "two columns"),
        ("a.csv", "id,text\n1,A cat.\n2,Easy come, easy go.\n", "line 3 has more cells"),
        ("a.csv", 'id,text\n1,"A cat.\n2,A dog.\n', "line 2 has a stray"),
        ("a.csv", "text\ncafé.\n".encode("cp1252"), "not UTF-8. Save it as UTF-8"),
        ("a.txt", "A cat.".encode("utf-16"), "not UTF-8"),
        ("a.txt", "A cat.".encode("utf-16-le"), "not UTF-8"),
        ("a.csv", "text\n", "no rows"),
        ("a.csv", "", "no rows"),
        ("a.xls", "x", "Save it as"),
        ("a.xlsx", "x", "not an xlsx"),
        ("a.xlsx", workbook([["text"], ["A."]], [["text"], ["B."]]), "sheets"),
        ("a.jsonl", '{"text": "A."}\n{"text": \n', "line 2 is not valid JSON"),
        ("a.jsonl", '{"text": "A."}\n{"txet": "B."}\n', "line 2 has no text"),
        ("a.json", '[{"text": ["A."]}]', "where a text belongs"),
        ("a.txt", "word " * 5000, "limit is 20,000"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_what_is_ambiguous_or_broken_is_refused(name, content, message):
    with pytest.raises(InputError, match=message):
        read_sentences(saved(name, content), None)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "source,generation\nA.,B.\n,C.\n", "line 3 has no source"),
        ("a.csv", "source,generation,\nA.,B.,C.\n", "without a name"),
        ("a.csv", "source,generation_1,generation_1\nA.,B.,C.\n", "two columns"),
        ("a.csv", "source,generation\nA.,['B.' 'C.']\n", "neither JSON nor Python"),
        ("a.csv", "model,source,generation\nx,A.,B.\n,A.,C.\n", "line 3 has no model"),
        ("a.csv", "source,answer\nA.,B.\n", "no column generation"),
        ("a.jsonl", '{"source": "A.", "generations": ["B."]}\n' * 2, "repeats an earlier source"),
        ("a.jsonl", '{"source": "A.", "generations": "B."}', "must be a list"),
        ("a.jsonl", '{"source": "A.", "generations": []}', "K must be"),
        ("a.csv", "source,generation\n" + "A.,B.\n" * 1001, "K must be 1 to 1000"),
    ],
    ids=lambda value: value[:20],
)
def test_unusable_generations_are_refused(name, content, message):
    with pytest.raises(InputError, match=message):
        read_generations(saved(name, content))


def test_a_file_past_the_limit_is_refused_unread():
    with Path("big.csv").open("wb") as file:
        file.truncate(tables.MAX_BYTES + 1)
    with pytest.raises(InputError, match="256 MiB"):
        read_sentences(Path("big.csv"), None)


def test_custom_sentences_run_and_what_is_left_out_is_said(run_tiny):
    saved("mine.csv", "id;Saying\n1;NA\n2;\n3;Easy come, easy go.\n4;NA\n")
    outcome = run_tiny(
        task="analogy_custom_logic", meta="k=2,data_file=mine.csv,data_column=saying"
    )
    outcome.refused("1 rows have no sentence, first line 3", "1 rows repeat", code=0)
    assert {sample["doc"]["source"] for sample in samples()} == {"NA", "Easy come, easy go."}


def test_score_takes_k_from_the_longest_list_and_its_name_from_the_file(cli):
    cli(
        "score", saved("mine.csv", "source,generation\nA.,A cat.\nB.,A dog.\nA.,\nA.,A hen.\n")
    ).ok()
    assert figures(task="analogy_scored")["valid_rate"] == 0.5
    assert results()["model_name"] == "mine"
    cli("score", "mine.csv", "--model_name", "../up", "--limit", 1).ok()
    assert (results()["model_name"], len(samples())) == ("../up", 1)
    cli("score", "absent.csv").refused("absent.csv")


CASES = ROOT / "tests/cases/files"


@pytest.mark.parametrize(("name", "k"), [("wide", 2), ("wide_unnumbered", 3), ("list_in_cell", 2)])
def test_several_analogies_in_a_row(name, k):
    (found,) = read_generations(CASES / f"{name}.csv")
    assert found.k == k
    assert all(text[-1] == "." for texts in found.replies.values() for text in texts)


@pytest.mark.parametrize("name", FORMS)
def test_wide_tables_in_every_form(name):
    rows = [
        ["source", "Analogy 1", "analogy_2"],
        ["A cat sat.", "A, b.", "C."],
        ["A dog.", "D.", ""],
    ]
    (found,) = read_generations(saved(name, FORMS[name](rows)))
    assert found.replies == {"A cat sat.": ["A, b.", "C."], "A dog.": ["D.", ""]}


def test_each_model_and_method_is_a_run(cli):
    cli("score", CASES / "two_models.csv").ok()
    table = load_results("results")
    assert table[["model", "k"]].to_numpy().tolist() == [["A", 3], ["B", 3]]
    assert table["d_cos"].tolist() == pytest.approx([0, 0], abs=1e-6)
    cli("score", CASES / "two_models.csv", "--model_name", "x").refused("several models")
    saved("a.csv", "method,source,generation\nhot,A.,B.\ncold,A.,C.\n")
    cli("score", "a.csv", "--output_path", "methods").ok()
    assert load_results("methods")["method"].tolist() == ["hot", "cold"]


def test_a_column_named_source_that_holds_no_sentences():
    with pytest.raises(InputError, match="source and sentence"):
        read_generations(CASES / "source_names_dataset.csv")
    with pytest.raises(InputError, match="source and quote"):
        read_sentences(CASES / "source_names_author.csv", None)
    assert "Time is money." in read_sentences(CASES / "source_names_author.csv", "quote")
    assert len(read_generations(CASES / "source_names_dataset.csv", "sentence")[0].replies) == 2


def test_no_first_line_is_dropped_on_a_guess():
    for name in ("no_header.csv", "no_header_zh.csv"):
        with pytest.raises(InputError, match="unclear where"):
            read_sentences(CASES / name, None)
    assert len(read_sentences(CASES / "line_says_text.txt", None)) == 4


@pytest.mark.parametrize("details", [[], [{"tokens": 3}], None, "x", [1, 2, 3, 4]])
def test_short_details_lose_no_generation(details):
    line = {"source": "A.", "generations": ["B.", "C.", "D."], "details": details, "run": {}}
    assert read_generations(saved("a.json", json.dumps(line)))[0].replies == {
        "A.": ["B.", "C.", "D."]
    }


def test_numbered_columns_count_in_their_own_order():
    path = saved("a.csv", "generation_10,source,generation_2\nC.,A cat sat.,B.\n")
    assert read_generations(path)[0].replies == {"A cat sat.": ["B.", "C."]}
