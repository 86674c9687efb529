"""The `cascnet explain` command."""

from argparse import Namespace

from cascnet.cli.files import get_output_path, write_output
from cascnet.cli.model_inputs import load_model_inputs, log_missing_forecasts
from cascnet.utils.logging import log


def run_explain(arguments: Namespace) -> None:
    """Write the contributions to each forecast, and log whether they are additive."""
    output_path = get_output_path(arguments)
    model, cascades, options = load_model_inputs(arguments)
    table = model.explain_forecast(cascades, ids=arguments.cascades, **options)
    is_additive = table.filter(table["cascade"].is_first_distinct())["is_additive"]
    log_missing_forecasts(is_additive.null_count())
    if not is_additive.all():
        log.warning(
            "For %s of %s cascades, the contributions do not add up to forecast - baseline "
            "(is_additive is false). Each is the effect of leaving out only that source.",
            f"{(~is_additive).sum():,}",
            f"{is_additive.count():,}",
        )
    elif is_additive.count():
        log.info("Each cascade's contributions add up to forecast - baseline.")
    write_output(table, output_path)
