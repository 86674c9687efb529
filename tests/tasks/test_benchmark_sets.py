"""The test split of each benchmark set."""

import pytest

from experiments.benchmark_sets import ALL_SETS, load_benchmark

# The cascade count, the sum of observed sizes, and the sum of growth.
EXPECTED_COUNTS = {
    "weibo_ced": (440, 62970, 92394),
    "twitter1516": (308, 76694, 83448),
    "hepph": (739, 10544, 8393),
    "reddit_ireland": (1351, 4498, 5063),
    "reddit_aigamedev": (308, 4109, 5522),
    "github_bitcoin": (814, 6270, 9004),
    "stackexchange_travel": (836, 3257, 5819),
    "discourse_slicer": (712, 2977, 1664),
    "mail_r_devel": (1107, 3833, 1976),
    "memetracker_phrases": (292, 2470, 5030),
    "douban": (288, 5056, 4491),
    "twitter_higgs": (308, 4407, 7518),
    "twitter_pheme": (261, 2468, 2322),
    "twitter_urls": (396, 5532, 4928),
    "vis_papers": (293, 820, 1378),
    "twitter_conferences": (1668, 2746, 3382),
    "twitter_covid_news": (242, 3387, 3336),
}


@pytest.mark.parametrize("name", ALL_SETS)
def test_test_split_has_expected_counts(real_data, name):
    _, _, splits = load_benchmark(name)
    examples = splits.test
    counts = len(examples), examples.observed.size.sum(), examples.growth.sum()
    assert counts == EXPECTED_COUNTS[name]
