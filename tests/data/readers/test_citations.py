"""Tests of the reader for SNAP citation files."""

import pytest

import cascnet

CITATIONS = "# From\tTo\n2\t1\n3\t1\n3\t2\n4\t1\n4\t2\n4\t3\n5\t1\n1\t5\n5\t5\n6\t1\n"
DATES = """# Paper 3 has a cross-listing with an earlier date.
0000001 2000-01-01
2 2000-01-03
3 2000-02-01
110000003 2000-01-02
4 2000-01-09
5 2000-01-09
"""


def test_parent_is_latest_cited_cascade_member(tmp_path):
    (tmp_path / "cit.txt").write_text(CITATIONS)
    (tmp_path / "cit-dates.txt").write_text(DATES)
    cascades = cascnet.read(tmp_path / "cit.txt")
    assert cascades.ids.tolist() == [1, 2, 3]

    first_cascade = cascades.take([0])
    assert first_cascade.user.tolist() == [1, 3, 2, 4, 5]
    assert (first_cascade.delay / 86400).tolist() == [0, 1, 2, 8, 8]
    assert first_cascade.parent.tolist() == [-1, 0, 0, 2, 0]

    repair_counts = {name: count for name, count in cascades.repairs.items() if count}
    assert repair_counts == {"undated_citation": 1, "self_citation": 1, "backdated_citation": 2}


def test_missing_dates_file_raises_error(tmp_path):
    (tmp_path / "cit.txt").write_text(CITATIONS)
    with pytest.raises(cascnet.CascnetError, match=r"cit-dates\.txt"):
        cascnet.read(tmp_path / "cit.txt")


def test_hepph_has_expected_counts_and_end_date(real_data):
    summary = cascnet.inspect(real_data / "hepph" / "cit-HepPh.txt.gz")
    assert summary["cascades"] == 24_692
    assert summary["events"] == 370_381
    assert summary["end"].startswith("2002-03-12")
