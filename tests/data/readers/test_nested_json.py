"""Tests of reading rows that are nested in API pages and reply trees."""

import json

import pytest

import cascnet

START_TIMESTAMP = 1_717_178_400
SUBMISSION = {"id": "p", "created_utc": START_TIMESTAMP, "title": "x"}
COMMENT = {"id": "c", "link_id": "t3_p", "parent_id": "t3_p", "created_utc": START_TIMESTAMP + 5}
REPLY = {"id": "d", "link_id": "t3_p", "parent_id": "t1_c", "created_utc": START_TIMESTAMP + 9}


def create_reddit_listing(*children):
    return {"kind": "Listing", "data": {"children": [{"data": child} for child in children]}}


def create_bluesky_post(uri, delay_seconds, parent_uri=None):
    record = {"createdAt": f"2024-05-31T18:00:{delay_seconds:02}Z"}
    if parent_uri:
        record["reply"] = {"root": {"uri": "a"}, "parent": {"uri": parent_uri}}
    return {"uri": uri, "author": {"did": f"did:{uri}"}, "record": record}


def write_json(path, value, indent=None):
    path.write_text(json.dumps(value, indent=indent))
    return path


ROOT = create_bluesky_post("a", 0)
CHILD = create_bluesky_post("b", 5, parent_uri="a")
LEAF = create_bluesky_post("c", 9, parent_uri="b")
RECORDS_BY_LAYOUT = {
    "pushshift_pages": [{"data": [SUBMISSION]}, {"data": [COMMENT, REPLY]}, {"data": []}],
    "reddit_thread": [
        create_reddit_listing(SUBMISSION),
        create_reddit_listing(
            COMMENT | {"replies": create_reddit_listing(REPLY | {"replies": ""})}, {"id": "_"}
        ),
    ],
    "reddit_tree": [SUBMISSION, COMMENT | {"replies": [REPLY]}],
    "bluesky_search": [{"posts": [ROOT, CHILD, LEAF], "cursor": "x"}],
    "bluesky_feed": [
        {"feed": [{"post": ROOT}, {"post": CHILD, "reply": {"root": ROOT}}, {"post": LEAF}]}
    ],
    "bluesky_thread": [
        {"thread": {"post": ROOT, "replies": [{"post": CHILD, "replies": [{"post": LEAF}]}]}}
    ],
}


@pytest.mark.parametrize("layout", RECORDS_BY_LAYOUT)
def test_nested_rows_form_one_reply_chain(tmp_path, layout):
    path = write_json(tmp_path / "export.json", RECORDS_BY_LAYOUT[layout], indent=1)
    cascades = cascnet.read(path)
    assert cascades.delay.tolist() == [0, 5, 9]
    assert cascades.parent.tolist() == [-1, 0, 1]
    assert not any(cascades.repairs.values())


def test_lists_without_cascade_field_are_not_merged(tmp_path):
    events = [{"time": START_TIMESTAMP}, {"time": START_TIMESTAMP + 5}]
    path = write_json(tmp_path / "export.json", {"a": events, "b": events})
    with pytest.raises(cascnet.CascnetError, match="no column 'cascade' or 'time'"):
        cascnet.read(path)


def test_readme_in_directory_is_not_read_as_table(tmp_path):
    (tmp_path / "README.txt").write_text("About this export")
    write_json(tmp_path / "posts.json", RECORDS_BY_LAYOUT["bluesky_search"])
    assert cascnet.read(tmp_path).delay.tolist() == [0, 5, 9]


def test_top_level_row_without_time_raises_error(tmp_path):
    records = [*RECORDS_BY_LAYOUT["reddit_tree"], {"id": "e", "link_id": "t3_p"}]
    path = write_json(tmp_path / "export.json", records)
    with pytest.raises(cascnet.CascnetError, match="'time': the value is missing"):
        cascnet.read(path)
