"""Write this folder's files: one synthetic book, and what three scorecard libraries make of it.

Needs toad 0.1.7, scorecardpy 0.1.9.7, optbinning 1.0.0, pandas 2.3.3, numpy 2.4.6, openpyxl 3.1.5
and scikit-learn 1.9.1. pandas 3 prints lists of categories another way: a second run, with
pandas 3.1.2 and pyarrow 27.0.0, writes the optbinning-arrow files.

In book.csv.gz, `TOOL.COLUMN` holds the points that the tool itself gave, and `TOOL.score` its
total. The cards were fitted on the first 1,900 rows. The last 100 also have what the cards never
saw: the purpose `boat`, the region 99, and a missing age or purpose.
"""

from pathlib import Path

import numpy as np
import optbinning
import pandas as pd
import scorecardpy
import toad
from sklearn.linear_model import LogisticRegression

HERE = Path(__file__).parent
ROWS, FITTED = 2000, 1900
PURPOSES = ["car", "debt consolidation", "home improvement", "children's school", "medical", "装修"]
PURPOSES += ["small business", "wedding", "moving house", "holiday"]
NUMERIC = ["age", "income", "utilisation", "bureau", "enquiries"]
FEATURES = [*NUMERIC, "purpose", "housing", "region"]
SETTINGS = {name: {} for name in FEATURES} | {
    "bureau": {"special_codes": [-999, -1]},
    "enquiries": {"special_codes": [-999]},
    "purpose": {"cat_cutoff": 0.05},
}


def make_book():
    rng = np.random.default_rng(7)
    purpose = rng.choice(10, ROWS, p=[0.13] * 7 + [0.03] * 3)
    housing, region = rng.integers(3, size=ROWS), rng.integers(1, 7, ROWS)
    book = pd.DataFrame(
        {
            "age": rng.integers(18, 70, ROWS).astype(float),
            "income": (rng.lognormal(8, 0.5, ROWS) / 250).round() * 250,
            "utilisation": rng.beta(2, 3, ROWS).round(3),
            "bureau": rng.normal(650, 60, ROWS).round(-1),
            "enquiries": rng.poisson(2, ROWS),
            "purpose": np.array(PURPOSES, dtype=object)[purpose],
            "housing": np.array(["rent", "mortgage", "own"], dtype=object)[housing],
            "region": region,
        }
    )
    risk = 3 * book.utilisation - book.age / 30 - book.income / 3000 - (book.bureau - 650) / 80
    risk += purpose % 3 * 0.6 - housing * 0.5 + region % 3 * 0.5 + book.enquiries / 3
    book["bad"] = (rng.logistic(size=ROWS) < risk - 1.4).astype(int)
    odd = [("income", np.nan), ("housing", np.nan), ("bureau", np.nan), ("bureau", -999)]
    for name, value in [*odd, ("bureau", -1), ("enquiries", -999)]:
        book.loc[rng.random(ROWS) < 0.06, name] = value
    new = [("purpose", "boat"), ("region", 99), ("age", np.nan), ("purpose", np.nan)]
    for at, (name, value) in enumerate(new):
        book.loc[FITTED + at :: 10, name] = value
    return book


def with_toad(book):
    rows = book[FEATURES].astype({"region": str})
    seen, bad = rows[:FITTED], book.bad[:FITTED]
    combiner = toad.transform.Combiner()
    combiner.fit(seen, bad, method="chi", n_bins=4, min_samples=0.05, empty_separate=True)
    combiner.update({"region": [["1", "4"], ["2", "5"], "else"]})
    woe = toad.transform.WOETransformer()
    card = toad.ScoreCard(combiner=combiner, transer=woe)
    card.fit(woe.fit_transform(combiner.transform(seen), bad), bad)
    card.export(to_csv=HERE / "toad.csv")
    card.export(to_json=str(HERE / "toad.json"))
    card.export(to_frame=True).to_csv(HERE / "toad-no-index.csv", index=False)
    card.export(to_frame=True).to_excel(HERE / "toad.xlsx")
    # An export rounds the points, so it is the exported card that scores.
    score, points = toad.ScoreCard().load(card.export()).predict(rows, return_sub=True)
    return points.assign(score=score)


def with_scorecardpy(book):
    rows = book.astype({"region": str})
    seen = rows[:FITTED].copy()
    bins = scorecardpy.woebin(
        seen,
        "bad",
        breaks_list={"income": ["2000%,%missing", 3000, 4500]},
        special_values={"enquiries": [-999]},
        no_cores=1,
    )
    woe = scorecardpy.woebin_ply(seen, bins, no_cores=1).drop(columns="bad").sort_index(axis=1)
    card = scorecardpy.scorecard(bins, LogisticRegression().fit(woe, seen.bad), woe.columns)
    pd.concat(card).to_csv(HERE / "scorecardpy.csv")
    pd.concat(card).to_csv(HERE / "scorecardpy-no-index.csv", index=False)
    pd.concat(card).to_excel(HERE / "scorecardpy.xlsx")
    # Left out of the card: scorecard_ply overlooks the special values of a float column.
    bins |= scorecardpy.woebin(seen, "bad", ["bureau"], special_values=[-999, -1], no_cores=1)
    pd.concat(dict(sorted(bins.items()))).to_csv(HERE / "scorecardpy-woebin.csv")
    points = scorecardpy.scorecard_ply(rows, card, only_total_score=False)
    return points.rename(columns=lambda name: name.removesuffix("_points"))[[*FEATURES, "score"]]


def optbinning_card(book, settings, digits=2):
    names = list(settings)
    named = [name for name in names if name not in NUMERIC]
    process = optbinning.BinningProcess(
        names, max_n_bins=4, binning_fit_params=settings, categorical_variables=named
    )
    scale = {"pdo": 20, "odds": 30, "scorecard_points": 600}
    card = optbinning.Scorecard(process, LogisticRegression(), "pdo_odds", scale)
    own = {"metric_special": "empirical", "metric_missing": "empirical"}
    return card.fit(book[names][:FITTED], book.bad[:FITTED], show_digits=digits, **own)


def with_lists(table):
    return table.assign(Bin=table["Bin"].map(lambda b: b if isinstance(b, str) else list(b)))


def with_optbinning(book):
    card = optbinning_card(book, SETTINGS, digits=8)
    card.table("summary").to_csv(HERE / "optbinning.csv")
    card.table("summary").to_csv(HERE / "optbinning-no-index.csv", index=False)
    card.table("summary").to_excel(HERE / "optbinning.xlsx")
    card.table("detailed").to_csv(HERE / "optbinning-detailed.csv")
    optbinning_card(book, SETTINGS).table().to_csv(HERE / "optbinning-rounded.csv")

    named = {
        "bureau": {"special_codes": {"no file": -999, "thin file": [-1]}},
        "housing": {"special_codes": {"owner": ["own"]}},
        "region": {"user_splits": [[3, 6], [1, 4], [2, 5]], "monotonic_trend": None},
    }
    optbinning_card(book, named).table().to_csv(HERE / "optbinning-named.csv")

    typed = book.assign(
        region=book.region.astype(float),
        flag=book.region % 3 == 0,
        branch=[f"b{row % 60}" for row in range(ROWS)],
    )
    table = optbinning_card(typed, {"region": {}, "flag": {}, "branch": {}}).table()
    table.to_csv(HERE / "optbinning-dtypes.csv")
    with_lists(table).to_csv(HERE / "optbinning-lists.csv")

    narrow = book.assign(utilisation=book.utilisation / 100)
    table = optbinning_card(narrow, {"utilisation": {}, "region": {}}).table()
    table.to_csv(HERE / "optbinning-collided.csv")
    return card.transform(book).assign(score=card.score(book))


def with_pandas_3(book):
    optbinning_card(book, SETTINGS, digits=8).table().to_csv(HERE / "optbinning-arrow.csv")
    many = book.assign(branch=[f"b{row % 230}" for row in range(ROWS)])
    table = optbinning_card(many, {"branch": {"cat_cutoff": 0.0045}, "age": {}}).table()
    table.to_csv(HERE / "optbinning-arrow-truncated.csv")
    with_lists(table).to_csv(HERE / "optbinning-arrow-lists.csv")


def with_pandas_2(book):
    tools = {"toad": with_toad, "scorecardpy": with_scorecardpy, "optbinning": with_optbinning}
    scored = [score(book.copy()).add_prefix(f"{tool}.") for tool, score in tools.items()]
    pd.concat([book, *scored], axis=1).to_csv(
        HERE / "book.csv.gz",
        index=False,
        float_format="%.12g",
        compression={"method": "gzip", "mtime": 0},
    )


if __name__ == "__main__":
    (with_pandas_3 if pd.__version__ >= "3" else with_pandas_2)(make_book())
