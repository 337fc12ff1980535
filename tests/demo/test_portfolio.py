import numpy as np

from streamdrift.demo.portfolio import loans
from tests.support.build import reference, window


def test_the_same_seed_gives_the_same_book():
    assert loans(np.random.default_rng(1), 100).equals(loans(np.random.default_rng(1), 100))


def test_each_act_moves_the_features_that_its_story_names():
    rng = np.random.default_rng(1)
    base = reference(loans(rng, 20_000), score="pd", id="loan_id")

    def moved(**act):
        psi = window(base, loans(rng, 4000, **act)).by_feature["psi"]
        return {name for name, row in base.reported.items() if psi[row] > 0.1}

    assert 0.02 < base.prediction_mean < 0.06
    assert moved() == set()
    assert moved(shift=1) == {"income", "utilisation", "channel", "pd"}
    assert "bureau_score" in moved(shift=1, bureau_outage=0.4)
