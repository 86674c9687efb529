"""Tests of the readers for sequences, Twitter15/16 trees, CED, TiDeH, SEISMIC and DeepCas."""

import json

import numpy as np
import pytest

import cascnet
from cascnet.cli.main import main
from cascnet.data.ids import decode_ids

TWEET_ID = "1212092628029698048"
TWITTER_TREE = f"""['ROOT', 'ROOT', '0.0']->['1', '{TWEET_ID}', '0.0']
['1', '{TWEET_ID}', '0.0']->['2', '{TWEET_ID}', '0.5']
['2', '{TWEET_ID}', '0.5']->['3', '77', '2.0']
['1', '{TWEET_ID}', '0.0']->['3', '77', '2.0']
"""


def write_files(directory, files):
    """Write each string or JSON value in `files` to its relative path, and return `directory`."""
    for relative_path, content in files.items():
        path = directory / relative_path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))
    return directory


def get_user_ids(cascades):
    return decode_ids(cascades.user, cascades.text_users)


def create_ced_repost(event_id, parent_id, date):
    return {"mid": event_id, "uid": f"u{event_id}", "parent": parent_id, "date": date}


def test_sequence_variants_preserve_order_of_equal_times(tmp_path):
    files = {
        "forest.txt": "9,5 3,5 b,7.5 \r\n\r\n4,1 2,2\r\n",
        "mshgat.txt": "9 3 5,b 7.5,\n4 1,2 2",
    }
    write_files(tmp_path, files)
    forest = cascnet.read(tmp_path / "forest.txt")
    mshgat = cascnet.read(tmp_path / "mshgat.txt", format="sequences")
    assert get_user_ids(forest) == [9, 3, "b", 4, 2]
    assert forest.delay.tolist() == [0, 1e-6, 2.5, 0, 1]
    assert mshgat.fingerprint == forest.fingerprint
    assert cascnet.read(cascnet.to_frame(forest)).fingerprint == forest.fingerprint


def test_published_split_is_used_before_and_after_conversion(tmp_path):
    files = {
        "cascade.txt": "1,9 2,10\n1,8 3,9",
        "cascadevalid.txt": "1,2 2,3",
        "cascadetest.txt": "1,1 3,2",
    }
    directory = write_files(tmp_path / "dataset", files)
    events_path = tmp_path / "events.csv"
    assert main(["convert", str(directory), "-o", str(events_path)]) == 0
    for source, split in ((directory, None), (events_path, tmp_path / "events.splits.csv")):
        predictions = cascnet.train(source, "most_active", split=split).predictions
        assert predictions.select("cascade", "split").rows() == [(3, "val"), (4, "test")]


def test_tree_reader_drops_duplicates_and_trees_with_negative_delays(tmp_path):
    files = {
        f"twitter15/tree/{TWEET_ID}.txt": TWITTER_TREE,
        f"twitter16/tree/{TWEET_ID}.txt": TWITTER_TREE,
        "twitter16/tree/5.txt": "['1', '5', '0.0']->['2', '6', '-3.0']",
        "twitter16/label.txt": "true:5",
    }
    cascades = cascnet.read(write_files(tmp_path, files))
    assert cascades.ids.tolist() == [int(TWEET_ID)]
    assert cascades.delay.tolist() == [0, 30, 120]
    assert cascades.parent.tolist() == [-1, 0, 1]
    assert cascnet.inspect(cascades)["first_published"] == "2019-12-31 19:26:16 UTC"
    assert cascades.repairs["negative_tree"] == 1
    assert cascades.repairs["repeated_event"] == 1


def test_ced_reader_links_reposts_and_drops_dates_without_year(tmp_path):
    post = {"time": "Sat Apr 20 20:39:50 +0800 2013", "user": {"followers": 12}, "likes": 5}
    reposts = [
        create_ced_repost("b", "a", "2013-04-20 20:41:50"),
        create_ced_repost("a", "", "2013-04-20 20:40:50"),
        create_ced_repost("c", "", "02月06日 17:45"),
    ]
    files = {"original-microblog/1_m_u.json": post, "rumor-repost/1_m_u.json": reposts}
    cascades = cascnet.read(write_files(tmp_path, files))
    assert cascades.delay.tolist() == [0, 60, 120]
    assert cascades.parent.tolist() == [-1, 0, 1]
    assert get_user_ids(cascades) == ["u", "ua", "ub"]
    assert cascades.repairs["undated_event"] == 1
    assert cascades.items[0, cascades.item_names.index("followers")] == 12


def test_ced_account_age_is_missing_if_creation_time_is_zero(tmp_path):
    post_time = 1_366_461_590
    files = {}
    for cascade_id, created_at in (("1_m_u", post_time - 86400), ("2_n_v", 0)):
        post = {"time": post_time, "user": {"time": created_at}}
        files[f"original-microblog/{cascade_id}.json"] = post
        files[f"rumor-repost/{cascade_id}.json"] = []
    cascades = cascnet.read(write_files(tmp_path, files))
    account_ages = cascades.items[:, cascades.item_names.index("account_age_days")]
    np.testing.assert_array_equal(account_ages, [1, np.nan])


def test_tideh_and_seismic_match_and_keep_tied_root_first(tmp_path):
    files = {
        "tideh/7.txt": "3 1.5\n0 100000 \n0 4\n12 9\n",
        "tideh/8.txt": "1 0.25\n0 2\n",
        "seismic/data.csv": "relative_time_second,number_of_followers\n0,2\n0,1e+05\n0,4\n12,9\n",
        "seismic/index.csv": (
            '"tweet_id","post_time_day","start_ind","end_ind"\n8,0.25,1,1\n7,1.5,2,4\n'
        ),
    }
    write_files(tmp_path, files)
    tideh = cascnet.read(tmp_path / "tideh")
    assert tideh.followers.tolist() == [1e5, 4, 9, 2]
    assert tideh.published.tolist() == [129_600, 21_600]
    for relative_path in ("seismic", "seismic/data.csv", "seismic/index.csv"):
        assert cascnet.read(tmp_path / relative_path).fingerprint == tideh.fingerprint
    assert cascnet.read(cascnet.to_frame(tideh)).fingerprint == tideh.fingerprint


def test_deepcas_labels_are_growth_at_successive_daily_horizons(tmp_path):
    write_files(tmp_path, {"cascades.txt": "1\t5 6\t2010\t4\t5:7:1 7:8:1 8:5:1\t2 9\n"})
    cascades = cascnet.read(tmp_path / "cascades.txt")
    one_day_examples = cascnet.Task(horizon="1d").select(cascades).examples
    two_day_examples = cascnet.Task(horizon="2d").select(cascades).examples
    assert one_day_examples.growth.tolist() == [2]
    assert two_day_examples.growth.tolist() == [9]
    assert get_user_ids(cascades)[:4] == [5, 6, 7, 8]
    assert one_day_examples.observed.parent.tolist() == [-1, 0, 0, 2]


@pytest.mark.parametrize(
    ("files", "expected_message"),
    [
        ({"1.txt": TWITTER_TREE + "invalid\n"}, r"1\.txt, line 5"),
        ({"1.txt": "2 1.5\n" + "0 1\n" * 5 + "x 1\n"}, r"1\.txt, line 7"),
        ({"sequences.txt": "1,2 3,4\n" * 6 + "1,2 3,x\n"}, r"sequences\.txt, line 7"),
        ({"cascade_train.txt": ""}, r"cascade_train\.txt is empty"),
        ({"original-microblog/1_m_u.json": {}}, "post and repost files for 1_m_u"),
        ({"notes.txt": "hello"}, r"notes\.txt has no column"),
    ],
)
def test_invalid_file_error_reports_location(tmp_path, files, expected_message):
    with pytest.raises(cascnet.CascnetError, match=expected_message):
        cascnet.read(write_files(tmp_path, files))


@pytest.mark.parametrize(
    ("relative_path", "cascade_count", "event_count"),
    [
        ("formats/twitter_trees", 4, 259),
        ("formats/weibo_ced", 5, 393),
        ("formats/tideh", 2, 2061 + 2033),
        ("formats/twitter_paths.txt", 40, None),
        ("formats/deepcas", 387 + 42 + 131, None),
        ("next_user/memetracker/cascadetest.txt", 1266, 21_293),
        ("next_user/christianity/cascades.txt", 589, 15_916 - 589),
    ],
)
def test_conversion_preserves_real_samples(
    real_data, tmp_path, relative_path, cascade_count, event_count
):
    source_path = real_data / relative_path
    output_path = tmp_path / "events.csv"
    assert main(["convert", str(source_path), str(output_path)]) == 0

    original = cascnet.read(source_path)
    assert len(original) == cascade_count
    if event_count is not None:
        assert len(original.delay) == event_count

    converted = cascnet.read(output_path)
    assert converted.fingerprint == original.fingerprint
    assert converted.coverage.end == original.coverage.end
    assert np.array_equal(converted.ids, original.ids)
