"""Tests of the division of cascades into training, validation and test splits."""

import random

import pytest

import cascnet
from cascnet.tasks.splits import SPLIT_NAMES, SplitConfig
from tests.helpers import read_rows


def list_split_ids(cascades, **options):
    """Return the cascade IDs of each split under `SplitConfig(**options)`."""
    splits = SplitConfig(**options).split_examples(cascades, cascnet.Task(1, 2).select(cascades))
    return [getattr(splits, name).observed.ids.tolist() for name in SPLIT_NAMES]


def create_roots(publication_times):
    """Return cascades of one event each, from a mapping of IDs to publication times."""
    return read_rows("cascade time", *publication_times.items(), end=10**6)


def test_time_split_orders_by_time_then_id_and_rounds_boundaries_down():
    cascades = create_roots({i: 500 if i > 5 else 900 for i in range(1, 91)})
    train, val, test = list_split_ids(cascades, purge=False)
    assert (train, val) == (list(range(6, 69)), list(range(69, 82)))
    assert test == [1, 2, 3, 4, 5, *range(82, 91)]


def test_purge_keeps_test_split_and_divides_cascades_whose_labels_precede_it():
    cascades = create_roots({i: 1000 + i for i in range(1, 101)})
    splits = SplitConfig().split_examples(cascades, cascnet.Task(2, 20).select(cascades))
    # The first test cut is at 1086 + 2, and the label of cascade 68 ends at 1068 + 20.
    assert splits.train.observed.ids.tolist() == list(range(1, 57))
    assert splits.val.observed.ids.tolist() == list(range(57, 69))
    assert splits.test.observed.ids.tolist() == list(range(86, 101))
    assert splits.label_overlap == 0
    with pytest.raises(cascnet.CascnetError, match=r"only 3 of the 85 .*split\.purge=false"):
        SplitConfig().split_examples(cascades, cascnet.Task(2, 85).select(cascades))


def test_deephawkes_split_rounds_boundaries_up():
    splits = list_split_ids(create_roots({i: 500 + i for i in range(1, 24)}), method="deephawkes")
    assert splits == [list(range(1, 18)), [18, 19, 20], [21, 22, 23]]


def test_split_without_timestamps_is_random_and_logged(messages):
    cascades = read_rows("cascade time", *[(i, delay) for i in range(20) for delay in (0, 1)])
    split_ids = list_split_ids(cascades)
    assert split_ids == list_split_ids(cascades, method="random")
    assert split_ids != list_split_ids(cascades, seed=1)
    assert "the split is random" in messages.text


def test_casflow_split_shuffles_file_order():
    cascade_ids = [7 * i % 23 for i in range(23)]
    cascades = create_roots(dict.fromkeys(cascade_ids, 5))
    random.Random(0).shuffle(cascade_ids)
    expected = [sorted(cascade_ids[:17]), sorted(cascade_ids[17:20]), sorted(cascade_ids[20:])]
    assert list_split_ids(cascades, method="casflow") == expected


def test_split_file_assigns_listed_cascades(tmp_path, messages):
    split_path = tmp_path / "splits.csv"
    split_path.write_text("Split;Cascade\nTrain;3\nvalidation;1\ntest;2\ntest;9\n")
    assert list_split_ids(create_roots({1: 5, 2: 5, 3: 5, 4: 5}), file=split_path) == [
        [3],
        [1],
        [2],
    ]
    assert "1 cascades pass the filters but are not in" in messages.text


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("1,train\n2,val\n1,test", "line 4.*'1' is in two splits"),
        ("1,holdout", "'holdout' is not train, val or test"),
        ("1,train\n2,test", "puts none in 'val'"),
    ],
)
def test_invalid_split_file_raises(tmp_path, rows, message):
    split_path = tmp_path / "splits.csv"
    split_path.write_text(f"cascade,split\n{rows}\n")
    with pytest.raises(cascnet.CascnetError, match=message):
        list_split_ids(create_roots({1: 5, 2: 5}), file=split_path)


@pytest.mark.parametrize(
    ("relative_path", "task_arguments", "split_sizes", "test_sums", "label_overlap"),
    [
        ("weibo_ced/events.parquet", ("1h", "24h", 10), [2050, 439, 440], (62970, 92394), 0),
        ("twitter1516/events.parquet", ("1h", "24h", 10), [1435, 308, 308], (76694, 83448), 0),
        ("hepph/cit-HepPh.txt.gz", ("730d", "1826d", 5), [3446, 739, 739], (10544, 8393), 0.79),
        ("reddit_ireland/events.parquet", ("1h", "24h", 2), [6300, 1350, 1351], (4498, 5063), 0),
    ],
)
def test_time_split_matches_split_file_of_benchmark(
    real_data, relative_path, task_arguments, split_sizes, test_sums, label_overlap
):
    data_path = real_data / relative_path
    cascades = cascnet.read(data_path)
    selection = cascnet.Task(*task_arguments).select(cascades)
    for config in (
        SplitConfig(purge=False),
        SplitConfig(file=data_path.with_name("splits.csv")),
    ):
        splits = config.split_examples(cascades, selection)
        assert list(splits.sizes.values()) == split_sizes
        assert (splits.test.observed.size.sum(), splits.test.growth.sum()) == test_sums
        assert splits.label_overlap == pytest.approx(label_overlap, abs=0.005)


def test_kfold_tests_each_cascade_in_exactly_one_fold():
    cascades = create_roots({i: 1000 + i for i in range(103)})
    folds = [list_split_ids(cascades, method="kfold", fold=fold) for fold in range(5)]
    assert sorted(i for _, _, test in folds for i in test) == list(range(103))
    for train, val, test in folds:
        assert sorted(train + val + test) == list(range(103))
    assert [len(ids) for ids in folds[0]] == [67, 15, 21]
    assert folds[0] != list_split_ids(cascades, method="kfold", seed=1)


def test_rolling_split_learns_from_purged_earlier_blocks():
    cascades = create_roots({i: 1000 + i for i in range(120)})
    selection = cascnet.Task(2, 10).select(cascades)
    splits = SplitConfig("rolling", folds=2, fold=1).split_examples(cascades, selection)
    # The first test cut is at 1080 + 2, and the label of cascade 72 ends at 1072 + 10.
    assert splits.test.observed.ids.tolist() == list(range(80, 120))
    assert splits.train.observed.ids.tolist() == list(range(60))
    assert splits.val.observed.ids.tolist() == list(range(60, 73))
    train, val, test = list_split_ids(cascades, method="rolling", folds=2, purge=False)
    assert (train + val, test) == (list(range(40)), list(range(40, 80)))


def test_label_fractions_are_nested_and_keep_other_splits():
    cascades = create_roots({i: 1000 + 5 * i for i in range(100)})
    full, half, tenth = (list_split_ids(cascades, label_fraction=f) for f in (1, 0.5, 0.1))
    assert [len(train) for train, _, _ in (full, half, tenth)] == [70, 35, 7]
    assert set(tenth[0]) < set(half[0]) < set(full[0])
    assert tenth[1:] == half[1:] == full[1:]
    assert list_split_ids(cascades, label_fraction=0.1, seed=1)[0] != tenth[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "kfold", "fold": 5}, r"below split\.folds=5"),
        ({"method": "kfold", "folds": 1}, "2 or more"),
        ({"fold": 1}, r"split\.fold has no effect"),
        ({"label_fraction": 10}, "at most 1"),
    ],
)
def test_invalid_fold_or_fraction_raises_error(options, message):
    with pytest.raises(cascnet.CascnetError, match=message):
        list_split_ids(create_roots({i: 1000 + 5 * i for i in range(20)}), **options)


def test_label_fraction_does_not_change_classes_of_top_target(simulated):
    runs = [
        cascnet.train(simulated, "loglinear", target="top", split={"label_fraction": fraction})
        for fraction in (0.05, 1)
    ]
    assert runs[0].predictions["class"].equals(runs[1].predictions["class"])
