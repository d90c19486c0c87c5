"""The default model of a table, beside scikit-learn and beside known laws.

Usage: python benches/tables.py target/release/scorebound --tables DIR --anomalies DIR [--only PART,…] [--seed N]

The first folder has penguins.csv, titanic.csv, mpg.csv and diamonds.csv.gz of github.com/mwaskom/seaborn-data. The
second has .npz files of ADBench (Han et al., 2022), with `X` and `y`. It needs scikit-learn and pandas.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict, train_test_split
from sklearn.neighbors import NearestNeighbors
from table_laws import LAWS

# For each table: its file, the columns that give others away or are free text, and the columns to predict.
REAL = {
    "penguins": ("penguins.csv", [], ["body_mass_g", "bill_length_mm", "sex", "island"]),
    "titanic": (
        "titanic.csv",
        ["class", "who", "adult_male", "embark_town", "alive"],
        ["age", "fare", "sex", "survived"],
    ),
    "mpg": ("mpg.csv", ["name"], ["mpg", "acceleration", "origin"]),
    "diamonds": ("diamonds.csv.gz", [], ["price", "carat", "cut", "clarity"]),
}


class Program:
    """The binary, in a folder of its own."""

    def __init__(self, binary: Path, folder: str, seed: int) -> None:
        self.binary, self.folder, self.seed = binary.resolve(), Path(folder), seed
        self.seconds = self.gigabytes = 0.0

    def run(self, words: str, **tables: Any) -> None:
        for name, table in tables.items():
            table.to_csv(self.folder / f"{name}.csv", index=False)
        start, log = time.perf_counter(), self.folder / "log"
        with log.open("w") as file:
            child = subprocess.Popen([self.binary, *words.split()], cwd=self.folder, stdout=file, stderr=file)
            _, status, usage = os.wait4(child.pid, 0)
        self.seconds, self.gigabytes = time.perf_counter() - start, usage.ru_maxrss / 2**20
        if status:
            raise RuntimeError(log.read_text())

    def train(self, table: Any, flags: str = "") -> None:
        self.run(f"train --data train.csv --split all --seed {self.seed} --out run --overwrite {flags}", train=table)

    def rows(self, words: str, table: Any) -> Any:
        self.run(f"{words} --data test.csv --per-sample rows.csv", test=table)
        return pd.read_csv(self.folder / "rows.csv")

    def log_steps(self) -> float:
        """What a row's log-likelihood has above a density, because counts have the probability of a whole step."""
        columns = json.loads((self.folder / "run/model.json").read_text())["transform"]["columns"]
        ordered = [column["kind"]["ordered"] for column in columns]
        return float(sum(np.log(it["grid"]["step"]) for it in ordered if it["is_discrete"]))


def estimate(values: Any) -> str:
    return f"{np.mean(values):.2f} ± {np.std(values, ddof=1) / np.sqrt(len(values)):.2f}"


def laws(program: Program, _: Any) -> Iterator[list[str]]:
    yield ["law", "columns", "rows", "truth", "scorebound minus the truth", "for each column"]
    for name, law in LAWS.items():
        for count in (1000, 10_000):
            table, truth = law(np.random.default_rng(0), count + 1000)
            program.train(table[:count])
            gap = program.rows("eval run --only ode", table[count:])["log_p_ode"] - truth[count:]
            width = table.shape[1]
            yield [name, str(width), f"{count:,}", estimate(truth[count:]), estimate(gap), f"{gap.mean() / width:.3f}"]


def mixtures(program: Program, arguments: Any) -> Iterator[list[str]]:
    yield ["table", "columns", "`GaussianMixture`", "scorebound", "scorebound minus the mixture"]
    tables = {
        name: pd.read_csv(arguments.tables / f"{name}.csv").select_dtypes("number") for name in ("penguins", "mpg")
    }
    # A mixture of Gaussians can make the density of a few whole numbers as high as it likes.
    tables["mpg"] = tables["mpg"].drop(columns=["cylinders", "model_year"])
    tables["wine"] = datasets.load_wine(as_frame=True).data
    tables["breast cancer"] = datasets.load_breast_cancer(as_frame=True).data
    grid = {
        "n_components": range(1, 9),
        "covariance_type": ["full", "tied", "diag"],
        "reg_covar": [1e-6, 1e-3, 1e-2, 0.1],
    }
    for name, table in tables.items():
        train, test = train_test_split(table.dropna(), test_size=0.2, random_state=arguments.seed)
        mean, spread = train.mean(), train.std()
        search = GridSearchCV(GaussianMixture(random_state=0), grid, cv=KFold(5, shuffle=True, random_state=0))
        peer = search.fit((train - mean) / spread).score_samples((test - mean) / spread) - np.log(spread).sum()
        program.train(train)
        own = program.rows("eval run --only ode", test)["log_p_ode"] - program.log_steps()
        yield [name, str(table.shape[1]), estimate(peer), estimate(own), estimate(own - peer)]


def told_apart(real: Any, drawn: Any) -> float:
    both = pd.concat([real, drawn[real.columns]], ignore_index=True)
    both = both.astype(dict.fromkeys(both.select_dtypes(exclude="number"), "category"))
    is_real, folds = both.index < len(real), KFold(5, shuffle=True, random_state=0)
    found = cross_val_predict(
        HistGradientBoostingClassifier(random_state=0), both, is_real, cv=folds, method="predict_proba"
    )
    return float(roc_auc_score(is_real, found[:, 1]))


def predictions(program: Program, arguments: Any) -> Iterator[list[str]]:
    yield ["table", "column", "measure", "gradient boosting", "scorebound", "ratio", "90% intervals cover"]
    covered = []
    for name, (file, dropped, targets) in REAL.items():
        table = pd.read_csv(arguments.tables / file).drop(columns=dropped)
        coded = table.astype(dict.fromkeys(table.select_dtypes(exclude="number"), "category"))
        # Each row of a small table is predicted once, by the model of the other four fifths.
        folds = list(KFold(5, shuffle=True, random_state=arguments.seed).split(table))[: 1 if len(table) > 5000 else 5]
        losses: dict[str, list[Any]] = {target: [] for target in targets}
        for train, test in folds:
            program.train(table.iloc[train])
            if name == "diamonds":
                seconds = program.seconds
                program.run(f"sample run --samples {len(test)} --out drawn --overwrite")
                auc = told_apart(table.iloc[test], pd.read_csv(program.folder / "drawn/samples.csv"))
                yield [name, "all", f"AUC of samples, after {seconds:.0f} s", "", f"{auc:.3f}", "", ""]
            for target in targets:
                known = [rows[coded[target].iloc[rows].notna()] for rows in (train, test)]
                losses[target].append(compare(program, table, coded, target, *known))
        for target, parts in losses.items():
            peer, own, coverage = np.concatenate(parts, axis=1).mean(axis=1)
            covered += [] if np.isnan(coverage) else [coverage]
            measure, cover = ("log loss", "") if np.isnan(coverage) else ("mean error", f"{coverage:.0%}")
            yield [name, f"`{target}`", measure, f"{peer:.3g}", f"{own:.3g}", f"{own / peer:.2f}", cover]
    yield ["all", "", "", "", "", "", f"{np.mean(covered):.1%}"]


def compare(program: Program, table: Any, coded: Any, target: str, train: Any, test: Any) -> Any:
    """For each test row the peer's loss, ours, and whether our interval holds the truth."""
    inputs, truth = coded.drop(columns=target), table[target].iloc[test].to_numpy()
    own = program.rows(f"predict run --target {target} --out predicted --overwrite", table.iloc[test])
    if f"{target}_low" in own:
        peer = HistGradientBoostingRegressor(random_state=0).fit(inputs.iloc[train], table[target].iloc[train])
        covers = (own[f"{target}_low"] <= truth) & (truth <= own[f"{target}_high"])
        return np.array([abs(peer.predict(inputs.iloc[test]) - truth), abs(own[target] - truth), covers], float)
    peer = HistGradientBoostingClassifier(random_state=0).fit(inputs.iloc[train], table[target].iloc[train])
    loss = log_loss(truth, peer.predict_proba(inputs.iloc[test]), labels=peer.classes_)
    ours = json.loads((program.folder / "predicted/result.json").read_text())["columns"][0]["log_loss"]["mean"]
    return np.repeat([[loss], [ours], [np.nan]], len(test), axis=1)


def anomalies(program: Program, arguments: Any) -> Iterator[list[str]]:
    yield ["set", "columns", "nearest neighbours", "scorebound"]
    found = []
    for file in sorted(arguments.anomalies.glob("*.npz"), key=lambda file: file.name.lower()):
        x, y = (np.load(file)[key] for key in "Xy")
        train, rest = train_test_split(x[y == 0], test_size=0.5, random_state=arguments.seed)
        test, is_odd = np.concatenate([rest, x[y == 1]]), np.arange(len(rest) + y.sum()) >= len(rest)
        spread = np.where(train.std(0) > 1e-9, train.std(0), 1)
        peer = NearestNeighbors(n_neighbors=5).fit(train / spread).kneighbors(test / spread)[0].mean(1)
        program.train(pd.DataFrame(train).add_prefix("x"))
        own = program.rows("outliers run", pd.DataFrame(test).add_prefix("x"))["score"]
        found.append([roc_auc_score(is_odd, it) for it in (peer, own)])
        yield [file.stem, str(x.shape[1]), *(f"{it:.3f}" for it in found[-1])]
    yield ["mean", "", *(f"{it:.3f}" for it in np.mean(found, axis=0))]


def costs(program: Program, _: Any) -> Iterator[list[str]]:
    yield ["work", "threads", "seconds", "memory, GB"]
    table, _ = LAWS["mixed"](np.random.default_rng(0), 1_000_000)
    program.train(table[:1000], "--threads 1")
    yield ["train on 1,000 rows", "1", f"{program.seconds:.1f}", f"{program.gigabytes:.2f}"]
    program.rows("predict run --target income,region --threads 1", table[1000:1100])
    yield ["predict two columns of 100 rows", "1", f"{program.seconds:.2f}", f"{program.gigabytes:.2f}"]
    program.train(table)
    yield ["train on 1,000,000 rows", str(os.cpu_count()), f"{program.seconds:.0f}", f"{program.gigabytes:.2f}"]


def main() -> None:
    parts = {part.__name__: part for part in (laws, mixtures, predictions, anomalies, costs)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--tables", type=Path, required=True)
    parser.add_argument("--anomalies", type=Path, required=True)
    parser.add_argument("--only", default=",".join(parts), help="some of: %(default)s")
    parser.add_argument("--seed", type=int, default=0, help="of the splits and of training")
    arguments = parser.parse_args()
    for name in arguments.only.split(","):
        with tempfile.TemporaryDirectory() as folder:
            for at, cells in enumerate(parts[name](Program(arguments.binary, folder, arguments.seed), arguments)):
                print(f"| {' | '.join(cells)} |" + ("\n" + "|---" * len(cells) + "|") * (at == 0), flush=True)
        print()


if __name__ == "__main__":
    main()
