"""Read the scorecards that toad, scorecardpy and optbinning export, and those typed by hand."""

from streamdrift.inputs.scorecards.sources import (
    read_scorecard,
    scorecard_from_dict,
    scorecard_from_table,
)

__all__ = ["read_scorecard", "scorecard_from_dict", "scorecard_from_table"]
