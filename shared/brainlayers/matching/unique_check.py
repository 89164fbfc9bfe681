"""The names in `fit_rsa.partial_out`, which `brainlayers check` can tell from the parameters."""

from collections.abc import Collection, Sequence

from brainlayers.core.errors import InputError, listing

DEFAULT_PARTIAL_OUT = ("pixels", "animacy")


def check_partial_out(names: Sequence[str], models: Collection[str]) -> None:
    """`models` holds all that `fit_rsa` scores in any study. The default's names may be absent."""
    if unknown := [name for name in names if name not in models and name not in DEFAULT_PARTIAL_OUT]:
        raise InputError(
            f"params.yaml: fit_rsa.partial_out names {listing(unknown)}, which fit_rsa scores in no study. "
            f"Choose from its models ({listing(sorted(models))}), or add the model to run.rsa_models."
        )
