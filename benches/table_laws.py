"""Tables whose law is known. Each function gives some rows, and each row's true log-likelihood in nats."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy import special, stats


def mixed(random: Any, count: int) -> tuple[Any, Any]:
    """Categories, a skewed number, a count and a mostly-zero number, each of which depends on those before it."""
    shares = np.array([0.5, 0.3, 0.15, 0.05])
    region = random.choice(4, count, p=shares)
    age = stats.norm(40 + 4 * region, 9)
    ages = age.rvs(random_state=random)
    income = stats.lognorm(0.4, scale=np.exp(9 + 0.03 * ages - 0.2 * region))
    incomes = income.rvs(random_state=random)
    owns = stats.bernoulli(special.expit(2 * (np.log(incomes) - 10)))
    owners = owns.rvs(random_state=random)
    visit = stats.poisson(np.exp(0.02 * ages + 0.4 * owners))
    visits = visit.rvs(random_state=random)
    chance, claim = special.expit(0.3 * visits - 2.5), stats.lognorm(1, scale=100 * (1 + owners))
    claims = np.where(random.random(count) < chance, claim.rvs(random_state=random), 0)
    truth = np.log(shares[region]) + age.logpdf(ages) + income.logpdf(incomes) + owns.logpmf(owners)
    truth += visit.logpmf(visits) + np.log(np.where(claims > 0, chance * claim.pdf(claims), 1 - chance))
    columns = {"region": np.array(["north", "east", "south", "west"])[region], "age": ages, "income": incomes}
    return pd.DataFrame(columns | {"owner": np.where(owners, "yes", "no"), "visits": visits, "claim": claims}), truth


def curved(random: Any, count: int) -> tuple[Any, Any]:
    """A parabola, a wave, a bounded number and heavy tails."""
    a, b = random.normal(size=count), random.uniform(-2, 2, count)
    laws = {"parabola": stats.norm(a**2 / 2, 0.3), "wave": stats.norm(np.sin(2 * b), 0.2), "tails": stats.t(3, a)}
    columns = {name: law.rvs(random_state=random) for name, law in laws.items()}
    truth = stats.norm.logpdf(a) - np.log(4) + sum(law.logpdf(columns[name]) for name, law in laws.items())
    return pd.DataFrame({"a": a, "b": b} | columns), truth


def ring(random: Any, count: int) -> tuple[Any, Any]:
    """Ten sensors on a circle, which report in turn."""
    angles = np.arange(10) * np.pi / 5
    centres = 5 * np.stack([np.cos(angles), np.sin(angles)], axis=1)
    rows = centres[np.arange(count) % 10] + 0.5 * random.normal(size=(count, 2))
    truth = special.logsumexp(stats.norm(centres, 0.5).logpdf(rows[:, None]).sum(2), axis=1) - np.log(10)
    return pd.DataFrame(rows, columns=["x", "y"]), truth


def gaps(random: Any, count: int) -> tuple[Any, Any]:
    """Six correlated Gaussians, of which a fifth of the cells are empty."""
    covariance = 0.8 ** abs(np.arange(6)[:, None] - np.arange(6))
    rows, is_kept = random.multivariate_normal(np.zeros(6), covariance, count), random.random((count, 6)) > 0.2
    is_kept[~is_kept.any(axis=1), 0] = True
    truth = [
        stats.multivariate_normal(cov=covariance[k][:, k]).logpdf(row[k]) for row, k in zip(rows, is_kept, strict=True)
    ]
    return pd.DataFrame(np.where(is_kept, rows, np.nan)).add_prefix("x"), np.array(truth)


LAWS: dict[str, Callable[[Any, int], tuple[Any, Any]]] = {law.__name__: law for law in (mixed, curved, ring, gaps)}
