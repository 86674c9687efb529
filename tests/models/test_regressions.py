"""Option combinations and call sequences outside the contract suites."""

import numpy as np

import cascnet
from tests.helpers import split_cascades


def test_rpp_without_prior_stores_finite_ordered_quantiles(simulated, tmp_path):
    run = cascnet.train(simulated, {"name": "rpp", "prior": False}, output=tmp_path)
    quantiles = run.predictions.select("growth_q05", "growth_q50", "growth_q95").to_numpy()
    assert np.isfinite(quantiles).all()
    assert (np.diff(quantiles) >= 0).all()
    assert (tmp_path / "report.html").exists()


def test_forecast_plot_shows_forecast_adapted_to_history(simulated):
    model = cascnet.load("cascnet-base")
    history = simulated.take(np.arange(40))
    cascade = simulated.take(np.array([600]))
    expected_size = model.predict(cascade, history=history)["predicted_size"].item()
    plot = cascnet.plots.forecast(model, simulated, cascade.ids[0], history=history)
    (marker,) = (line for line in plot.ax.lines if line.get_label() == "forecast")
    assert marker.get_ydata() == [expected_size]


def test_second_learn_replaces_graph(simulated):
    def list_graph_users(*training_sets):
        model = cascnet.create_model("most_influenced").set_task(cascnet.Task(target="adopters"))
        for splits in training_sets:
            model.learn(splits.train, splits.val)
        return model.graph.users.tolist()

    first_splits = split_cascades(simulated, target="adopters")
    second_splits = split_cascades(cascnet.simulate(90, seed=3), target="adopters")
    expected_users = list_graph_users(second_splits)
    assert list_graph_users(first_splits, second_splits) == expected_users
    assert list_graph_users(first_splits) != expected_users
