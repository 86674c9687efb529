"""Output never replaces a user's file, and users' text stays text in it."""

from xml.etree import ElementTree

import polars as pl
import pytest

import cascnet
from cascnet.analysis.plots.figure import Plot
from cascnet.cli.main import main

EVENTS = "cascade,time\na,0\na,5\nb,0\n"


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "events.csv").write_text(EVENTS)


def test_convert_does_not_replace_other_side_file(tmp_path, capsys):
    (tmp_path / "items.csv").write_text("cascade,friends\na,3\nb,4\n")
    arguments = ["convert", "events.csv", "--items", "items.csv", "-o", "out.csv"]
    assert (main(arguments), main(arguments)) == (0, 0)
    (tmp_path / "out.items.csv").write_text("notes")
    assert main(arguments) == 1
    assert "out.items.csv exists" in capsys.readouterr().err
    assert (tmp_path / "out.items.csv").read_text() == "notes"


def test_formula_in_column_name_is_marked_as_text(tmp_path):
    (tmp_path / "items.csv").write_text("cascade,=1+1\na,3\nb,4\n")
    options = ["--items", "items.csv", "--item-columns", "=1+1"]
    assert main(["convert", "events.csv", *options, "-o", "out.csv"]) == 0
    assert pl.read_csv("out.items.csv").columns == ["cascade", "'=1+1"]


@pytest.mark.parametrize("header", ["cascade,time,\x1b[2Jnote", "cascade,\x1b[2Jwhen,note"])
def test_escape_character_does_not_reach_terminal(tmp_path, capsys, header):
    (tmp_path / "events.csv").write_text(f"{header}\na,0,x\n")
    main(["inspect", "events.csv"])
    text = "".join(capsys.readouterr())
    assert "[2J" in text
    assert "\x1b" not in text


@pytest.mark.filterwarnings("ignore:Glyph")
def test_control_character_leaves_svg_well_formed():
    assert ElementTree.fromstring(Plot("a\x01b")._repr_svg_()).tag.endswith("svg")


def test_latex_and_markdown_tables_escape_variant_names(simulated, tmp_path, capsys):
    cascnet.train(simulated, "loglinear", output="run")
    with (tmp_path / "run/config.yaml").open("a") as file:
        file.write("variant: 'a|<b>\\input{c}_'\n")
    for flag, raw_text in (("--latex", "\\input{c}"), ("--markdown", "a|<b>")):
        assert main(["compare", "run", flag]) == 0
        text = capsys.readouterr().out
        assert "input" in text
        assert raw_text not in text
