"""Upgrade the record of an older file format to the current one.

For any change that the last release could not read, raise `FORMAT_VERSION`, add its step here, and
keep files of the new format in tests/data.
"""

import numpy as np

from gridstan.diagnosis import ProblemCode
from gridstan.rng import compute_fingerprint
from gridstan.storage.fits import model_from_record
from gridstan.typing import Record

FORMAT_VERSION = 3

# Formats 1 and 2 stored only messages. These are the phrases of the codes that affect an update.
_CODE_BY_PREFIX = {
    "The prior comes from an earlier fit that failed": ProblemCode.INHERITED,
    "The prior, and not the data, orders the groups": ProblemCode.PRIOR_DRIVEN_RANKING,
    "With the earlier rows: The prior, and not the data,": ProblemCode.PRIOR_DRIVEN_RANKING,
}
_CHECKS_ADDED_IN_FORMAT_2 = (ProblemCode.PRIOR_DATA_CONFLICT, ProblemCode.PRIOR_DRIVEN_RANKING)


def _classify_message(message: str) -> ProblemCode:
    codes = (code for prefix, code in _CODE_BY_PREFIX.items() if message.startswith(prefix))
    return next(codes, ProblemCode.UNCLASSIFIED)


def _upgrade_model(old: Record, inherited_message: str | None = None) -> Record:
    """Convert a model of format 1 or 2, which had the same keys for every class, to format 3."""
    arguments = dict(old["arguments"])
    model = {**old, "inherited": inherited_message}
    if old["function"] == "stan_model":
        model["program"]["declarations"].setdefault("sizes", {})  # Format 1 lacks it.
    elif old["function"] == "custom_model":
        model["likelihood_name"] = old["description"]["Likelihood"]
    else:
        model["rows"].setdefault("headings", (None, None))  # Format 1 lacks it.
        model["overdispersed"] = arguments.pop("overdispersed", False)
        model["scaled"] = arguments.pop("scaled", False)
        model["notes"] = arguments.pop("notes", ())
        model["constants"] = arguments
        model["prior"] = next(iter(old["priors"].values()), None)
        model["cumulative"] = _upgrade_model(old["whole"]) if "whole" in old else None
    return model


def _upgrade_to_format_3(record: Record) -> None:
    """Add the problems' codes and the draft flag, and give each class of model its own keys."""
    verdict = record["verdict"]
    verdict["codes"] = list(map(_classify_message, verdict["problems"]))
    settings = record["results"].get("settings", {})
    verdict["draft"] = "draft" in settings
    if record["model"]:
        message_by_code = dict(zip(verdict["codes"], verdict["problems"], strict=True))
        inherited_message = message_by_code.get(ProblemCode.INHERITED)
        record["model"] = _upgrade_model(record["model"], inherited_message)
        is_user_program = record["model"]["function"] == "stan_model"
        verdict["draft"] = is_user_program and settings.get("engine") == "stanli"


def _add_format_2_content(record: Record) -> None:
    """Add the lineage and the prior checks. It runs last, since it needs to load the model."""
    lp = record["results"].get("statistics", {}).get("lp", np.zeros(1))
    identity = lp if lp.min() != lp.max() else record["fingerprint"]
    record["lineage"] = f"{compute_fingerprint(identity):x}"
    if record["model"]:
        for code, message in model_from_record(record["model"]).check_failures:
            if code in _CHECKS_ADDED_IN_FORMAT_2:
                record["verdict"]["codes"].append(code)
                record["verdict"]["problems"].append(message)


def migrate_record(record: Record, format_version: int) -> None:
    """Upgrade `record`, which has `format_version`, in place."""
    if format_version < 3:
        _upgrade_to_format_3(record)
    if format_version < 2:
        _add_format_2_content(record)
