"""What `report` makes of a store."""

from datetime import date

from streamdrift.config.root import Config
from streamdrift.offline.report import ReportOptions, report
from tests.support.rig import NOW, model


def reported_unseen(folder, base, feature):
    """For each year in the folder's state.db, the new categories of a feature that are named."""
    watched = model(base)
    kafka = {"bootstrap_servers": "unused"}
    config = Config(version=1, kafka=kafka, models=[watched.config], state=folder / "state.db")
    (review,) = report(config, [watched], ReportOptions("year", date.min, date.max, NOW))
    return [each.unseen_names(base.rows[feature]) for each in review.windows]
