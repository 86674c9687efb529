"""Plot the README's figure: `cascnet-base`'s forecast for the largest example cascade.

Run it from the root of the repository:

    python experiments/readme_picture.py
"""

import cascnet


def main() -> None:
    cascades = cascnet.read("examples/events.csv")
    model = cascnet.load("cascnet-base")
    largest_id = cascades.ids[cascades.count_before(model.task.observe).argmax()]
    cascnet.plots.forecast(model, cascades, largest_id).savefig("docs/forecast.png", dpi=170)


if __name__ == "__main__":
    main()
