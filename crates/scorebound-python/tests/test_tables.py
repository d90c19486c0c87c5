"""Data frames with categories, dates and gaps."""

import numpy as np
import pandas as pd
import pytest

import scorebound as sb


@pytest.fixture(scope="module")
def frame():
    random = np.random.default_rng(0)
    is_oak, height = random.random(600) < 0.4, random.normal(size=600)
    columns = {
        "kind": pd.Categorical(np.where(is_oak, "oak", "ash")),
        "height": np.where(random.random(600) < 0.1, np.nan, 10 + 5 * is_oak + height),
        "girth": 2 + 0.5 * height + 0.1 * random.normal(size=600),
        "nests": random.poisson(1 + 2 * is_oak),
        "is_ill": random.random(600) < 0.2,
        "planted": pd.Timestamp("2001-01-01") + pd.to_timedelta(random.integers(0, 900, 600), "D"),
    }
    return pd.DataFrame(columns, index=[f"tree {row}" for row in range(600)])


@pytest.fixture(scope="module")
def model(frame):
    return sb.train(frame, steps=100)


def test_samples_are_rows_of_the_frames_own_types(frame, model):
    assert [kind for _, kind, *_ in model.schema] == ["category", "number", "number", "count", "category", "date"]
    rows = sb.sample(model, 400, seed=0, steps=64).rows()
    assert list(rows) == list(frame) and not rows.isna().any().any() and set(rows["kind"]) == {"oak", "ash"}
    assert rows["is_ill"].dtype == bool and rows["planted"].dt.year.between(2000, 2004).all()
    assert (rows["nests"] % 1 == 0).all() and abs(rows.groupby("kind")["height"].mean()["oak"] - 15) < 0.3

    oaks = sb.sample(model, 200, condition=pd.DataFrame({"kind": ["oak"], "girth": [2.5]}), seed=0, steps=64).rows()
    assert (oaks["kind"] == "oak").all() and (oaks["girth"] == 2.5).all() and abs(oaks["height"].mean() - 16) < 0.2


def test_predictions_fill_the_gaps(frame, model):
    filled, gaps = frame.fillna(sb.predict(model, frame).to_pandas()), frame["height"].isna()
    expected = 10 + 5 * (frame["kind"] == "oak") + 2 * (frame["girth"] - 2)
    assert filled[~gaps].equals(frame[~gaps]) and (filled["height"] - expected)[gaps].abs().mean() < 0.12


def test_a_typo_is_the_oddest_row_without_a_model(frame):
    typed = frame.copy()
    typed.loc["tree 7", "girth"] *= 10
    odd = sb.outliers(typed).to_pandas()
    assert odd["score"].idxmax() == "tree 7" and odd.loc["tree 7", "column"] == "girth"


def test_whole_numbers_name_columns():
    values = np.random.default_rng(0).normal(size=(200, 3)) * [1, 10, 100]
    numbered = pd.DataFrame(values, columns=[2, 0, 1])
    model = sb.train(numbered, steps=20, given=[0])
    assert model.columns == ["2", "1"] and model.given == ["0"]
    first, second = (sb.likelihood(model, it[:4], only="ode").log_p_ode.mean for it in (numbered, numbered[[0, 1, 2]]))
    assert first == second
