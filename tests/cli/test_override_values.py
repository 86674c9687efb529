"""Parsing of command-line overrides into config values."""

import pytest

from cascnet import CascnetError
from cascnet.cli.overrides import expand_overrides, parse_search_space


def test_group_choice_keeps_changed_options_of_config_file(tmp_path, monkeypatch):
    monkeypatch.setenv("WINDOW", "2h")
    path = tmp_path / "config.yaml"
    path.write_text(
        "model: {name: casflow, latent_size: 8, flows: 8, head: [128, 64]}\n"
        "task: {observe: '${oc.env:WINDOW}'}\n"
    )
    (job,) = expand_overrides(["model=vacas", "task=doubling"], False, str(path))
    assert job.config["model"] == {"name": "vacas", "latent_size": 8}
    assert job.config["task"] == {"observe": "2h", "target": "double"}


def test_override_values_keep_their_types():
    (bounds,) = parse_search_space(["model.hidden_size=int(interval(8,64))"])[1].values()
    assert [type(bound) for bound in bounds] == [int, int]
    jobs = expand_overrides(["model.groups=['user'],['temporal','user']"], multirun=True)
    assert [job.config["model"]["groups"] for job in jobs] == [["user"], ["temporal", "user"]]


@pytest.mark.parametrize(
    "overrides", [["seed=range(0,1000000000)"], ["seed=range(200)", "fit.bucket=range(1,99)"]]
)
def test_oversized_sweep_is_rejected(overrides):
    with pytest.raises(CascnetError, match="at most 10,000 jobs"):
        expand_overrides(overrides, multirun=True)
