"""Effective samples a second from a cold start: `hplp sample` beside NumPyro's NUTS.

Each run is a new process, timed in CPU seconds with its imports, grounding and
compilation. The ESS is the least over the quantities asked about. NUTS runs one chain, which
compiles once, with 1,000 steps of warm-up and 10,000 draws, and its models are written as an expert
would: non-centred, and with discrete variables summed out.
"""

import json
import sys
from collections.abc import Iterator

import numpy as np
from timing import HPLP, Row, Run, Section, Settings, figure, run

SHORT_FORM = (
    "logistic, 400 x 30",
    "eight schools",
    "hierarchical, 20 groups",
    "mixture, 80 points",
)


def data() -> dict[str, np.ndarray]:
    rng = np.random.default_rng(0)
    x, group = rng.normal(size=(400, 30)).round(2), np.arange(300) % 20
    slopes = rng.normal(1, 0.5, 20)
    states = np.zeros(100)
    for t in range(1, 100):
        states[t] = 0.9 * states[t - 1] + 0.4 * rng.normal()
    return {
        "x": x,
        "few": rng.random(100) < 1 / (1 + np.exp(-x[:100, :5] @ rng.normal(size=5))),
        "many": rng.random(400) < 1 / (1 + np.exp(-x @ rng.normal(0, 0.4, 30))),
        "group": group,
        "response": rng.normal(rng.normal(2, 1, 20)[group] + slopes[group] * x[:300, 0]).round(2),
        "points": rng.normal(np.where(rng.random(80) < 0.4, -1.5, 1.5), 0.8).round(2),
        "returns": rng.normal(0, np.exp(states / 2)).round(3),
        "effects": np.array([28, 8, -3, 7, -1, 1, 18, 12]),  # Rubin's eight schools.
        "errors": np.array([15, 10, 16, 11, 9, 11, 10, 18]),
    }


def programs() -> dict[str, tuple[str, list[str]]]:
    d = data()

    def observed(values: np.ndarray, laws: list[str]) -> str:
        rows = enumerate(zip(values, laws, strict=True))
        return " ".join(
            f"y({i}) ~ {law}. evidence(y({i}) ~= {str(y).lower()})." for i, (y, law) in rows
        )

    def logistic(ys: np.ndarray, size: int) -> tuple[str, list[str]]:
        sums = [" + ".join(f"({v}) * b({j})" for j, v in enumerate(row[:size])) for row in d["x"]]
        laws = [f"flip(sigmoid({total}))" for total in sums[: len(ys)]]
        return f"b(_) ~ normal(0, 2.5). {observed(ys, laws)}", [f"b({j})" for j in range(size)]

    lines = zip(d["group"], d["x"][:300, 0], strict=True)
    return {
        "logistic, 100 x 5": logistic(d["few"], 5),
        "logistic, 400 x 30": logistic(d["many"], 30),
        "eight schools": (
            "mu ~ normal(0, 5). tau ~ lognormal(1, 1). theta(_) ~ normal(mu, tau). "
            + observed(
                d["effects"], [f"normal(theta({j}), {s})" for j, s in enumerate(d["errors"])]
            ),
            ["mu", "tau"],
        ),
        "hierarchical, 20 groups": (
            "m(_) ~ normal(0, 5). s(_) ~ lognormal(0, 1). c(K, _) ~ normal(m(K), s(K)). "
            + observed(
                d["response"], [f"normal(c(0, {g}) + ({x}) * c(1, {g}), s(2))" for g, x in lines]
            ),
            ["m(0)", "m(1)", "s(0)", "s(1)", "s(2)"],
        ),
        "mixture, 80 points": (
            "w ~ beta(2, 2). m(_) ~ normal(0, 5). s(_) ~ lognormal(0, 1). k(_) ~ {w: 0, 1 - w: 1}. "
            + observed(d["points"], [f"normal(m(k({i})), s(k({i})))" for i in range(80)]),
            ["max(m(0), m(1))"],
        ),
        "volatility, 100 steps": (
            "h(0) ~ normal(0, 1). h(T) ~ normal(0.9 * h(S), 0.4) :- T > 0, S is T - 1. "
            + observed(d["returns"], [f"normal(0, exp(h({t}) / 2))" for t in range(100)]),
            ["h(20)", "h(99)"],
        ),
    }


def nuts(name: str) -> None:
    """Prints the same rows of JSON as hplp."""
    import jax
    import jax.numpy as jnp
    import numpyro.distributions as dist
    from numpyro import factor, sample
    from numpyro.diagnostics import effective_sample_size
    from numpyro.infer import MCMC, NUTS

    d = data()

    def normals(label: str, sd: float, *shape: int) -> jax.Array:
        return sample(label, dist.Normal(0, sd).expand(shape))

    def logistic(ys: np.ndarray, size: int) -> None:
        logits = d["x"][: len(ys), :size] @ normals("b", 2.5, size)
        sample("y", dist.Bernoulli(logits=logits), obs=ys * 1.0)

    def schools() -> None:
        theta = normals("mu", 5) + sample("tau", dist.LogNormal(1, 1)) * normals("z", 1, 8)
        sample("y", dist.Normal(theta, d["errors"]), obs=d["effects"])

    def hierarchical() -> None:
        m, s = normals("m", 5, 2), sample("s", dist.LogNormal().expand([3]))
        c = (m + s[:2] * normals("z", 1, 20, 2))[d["group"]]
        sample("y", dist.Normal(c[:, 0] + d["x"][:300, 0] * c[:, 1], s[2]), obs=d["response"])

    def mixture() -> None:
        w, m = sample("w", dist.Beta(2, 2)), normals("m", 5, 2)
        logs = dist.Normal(m, sample("s", dist.LogNormal().expand([2]))).log_prob(
            d["points"][:, None]
        )
        factor("y", jnp.logaddexp(jnp.log(w) + logs[:, 0], jnp.log1p(-w) + logs[:, 1]).sum())

    def volatility() -> None:
        h = sample("h", dist.ImproperUniform(dist.constraints.real, (), (100,)))
        steps = dist.Normal(0.9 * h[:-1], 0.4).log_prob(h[1:]).sum()
        factor("prior", dist.Normal().log_prob(h[0]) + steps)
        sample("y", dist.Normal(0, jnp.exp(h / 2)), obs=d["returns"])

    peers = [
        (lambda: logistic(d["few"], 5), lambda s: s["b"].T),
        (lambda: logistic(d["many"], 30), lambda s: s["b"].T),
        (schools, lambda s: [s["mu"], s["tau"]]),
        (hierarchical, lambda s: [*s["m"].T, *s["s"].T]),
        (mixture, lambda s: [s["m"].max(axis=1)]),
        (volatility, lambda s: s["h"].T[[20, 99]]),
    ]
    model, asked = dict(zip(programs(), peers, strict=True))[name]
    run = MCMC(NUTS(model), num_warmup=1000, num_samples=10_000, progress_bar=False)
    run.run(jax.random.key(1))
    columns = asked({key: np.asarray(x, float) for key, x in run.get_samples().items()})
    rows = [{"mean": x.mean(), "ess": float(effective_sample_size(x[None]))} for x in columns]
    print(json.dumps({"results": rows}))


def _rate(done: Run) -> tuple[float, str]:
    """The least ESS a second, and a cell that also gives the first mean."""
    if done.output is None:
        return 0.0, str(done)
    found = json.loads(done.output)["results"]
    rate = min(row["ess"] for row in found) / done.seconds
    return rate, f"{figure(rate)} in {done}, mean {found[0]['mean']:.2f}"


def rows(settings: Settings) -> Iterator[Row]:
    for name, (text, queries) in programs().items():
        for path in Settings().models(".pl", {"model": text}):
            if settings.full or name in SHORT_FORM:
                command = [*HPLP, "sample", path, *queries, "--seed", settings.seed, "--json"]
                command += "--timeout", "inf"
                ours, own = _rate(run(command))
                theirs, peer = _rate(run([sys.executable, __file__, name], 4 * settings.limit))
                yield Row(name, own, peer, figure(ours / theirs) if ours and theirs else "")


HEADING = ("Posteriors", "hplp: ESS a second", "NumPyro's NUTS", "times faster")
SECTION = Section(HEADING, rows, ("numpyro",))

if __name__ == "__main__":
    nuts(sys.argv[1])
