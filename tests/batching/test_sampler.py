import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from cascnet.batching.sampler import sample_training_batches


@given(st.lists(st.integers(1, 60), min_size=1), st.integers(1, 8), st.integers(1, 4))
def test_batches_partition_cascades_within_both_limits(lengths, batch_size, batches_per_bucket):
    lengths = np.array(lengths)
    batches = sample_training_batches(
        lengths, batch_size, 50, batches_per_bucket, np.random.default_rng(0)
    )
    assert sorted(np.concatenate(batches)) == list(range(len(lengths)))
    assert all(len(batch) <= batch_size for batch in batches)
    assert all(lengths[batch].sum() <= 50 or len(batch) == 1 for batch in batches)


def test_bucketing_groups_cascades_of_similar_length():
    lengths = np.arange(40)
    batches = sample_training_batches(lengths, 4, 1000, 10, np.random.default_rng(0))
    assert {np.ptp(lengths[batch]) for batch in batches} == {3}
