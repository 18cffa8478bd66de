"""Models that run in time, against a forward pass over modes with a Kalman filter in each."""

import itertools
from collections import defaultdict
from typing import NamedTuple

from campaign_cases import Case, Unsound, between, lines, mp, real, rounded
from campaign_writers import decimal

import hplp

STATES = ("pos", "speed")
PARTICLES, STANDARD_ERRORS = 2000, 7
EVIDENCE_ERROR = 1  # Of the filter's log evidence, whose own error is about 0.1.


class Normals(NamedTuple):
    """Jointly normal variables."""

    means: dict
    covariances: dict

    def adding(self, new, offset, weights, variance):
        """With offset + the weighted sum of others + fresh noise."""
        means, old = self
        across = {x: sum(real(w) * old[x, y] for y, w in weights.items()) for x in means}
        mean = real(offset) + sum(real(w) * means[x] for x, w in weights.items())
        own = real(variance) + sum(real(w) * across[x] for x, w in weights.items())
        added = {pair: c for x, c in across.items() for pair in ((x, new), (new, x))}
        return Normals(means | {new: mean}, old | added | {(new, new): own})

    def given(self, seen, value):
        """The others' posterior, and the density of the value."""
        means, old = self
        surprise, variance = real(value) - means[seen], old[seen, seen]
        gains = {x: old[x, seen] / variance for x in means if x != seen}
        posterior = Normals(
            {x: means[x] + gain * surprise for x, gain in gains.items()},
            {(x, y): old[x, y] - gains[x] * old[seen, y] for x in gains for y in gains},
        )
        return posterior, mp.npdf(surprise, 0, mp.sqrt(variance))


class Dynamics:
    """A mode that remembers one or two slices, and up to two real states that it drives.

    A lamp tells of the mode, and a gauge of the mode and the states.
    """

    def __init__(self, rng):
        size, count = rng.choice([(2, 0), (3, 0), (1, 1), (1, 1), (1, 2), (2, 1)])
        self.modes, self.states = range(size), STATES[:count]
        self.last = rng.randint(1, 25 if not count else 6 if size == 1 else 3)
        self.memory = rng.choice([1, 1, 2])
        pasts = (p for n in range(self.memory + 1) for p in itertools.product(self.modes, repeat=n))
        self.rows = {past: self._row(rng, size) for past in pasts}
        self.lamp = [self._row(rng, 2) for _ in self.modes]
        self.levels = [between(rng, -1, 1) for _ in self.modes]
        self.motion = {x: {y: between(rng, -1, 1) for y in self.states} for x in self.states}
        self.gauge = {x: between(rng, 0.5, 1.5) for x in self.states}
        self.spreads = {x: between(rng, 0.4, 1.5) for x in (*self.states, "gauge")}
        self.biased = rng.random() < (0.2 if count else 0.05)  # The gauge has a static offset.
        slices = range(1, self.last + 2)
        self.pushes = {t: between(rng, -1, 1) for t in slices if count}
        # In other slices the mode stays as it is.
        sticky = self.memory == 1 and size > 1 and rng.random() < 0.4
        self.shakes = {t for t in slices if rng.random() < 0.6} if sticky else None
        self.seen = self._simulate(rng)

    @staticmethod
    def _row(rng, size):
        row = [between(rng, 0.05, 0.45) for _ in range(size - 1)]
        return rng.sample([*row, 1 - sum(row)], size)

    def _next(self, past, t):
        if t and self.shakes is not None and t not in self.shakes:
            return [int(mode == past[-1]) for mode in self.modes]
        return self.rows[past]

    def _law(self, x, mode, t):
        """The offset, the weights and the variance of a state or the gauge."""
        variance = self.spreads[x] ** 2
        if x == "gauge":
            weights = {(y, t): w for y, w in self.gauge.items()}
            return self.levels[mode], weights | ({"bias": 1} if self.biased else {}), variance
        if not t:
            return 0, {}, variance
        offset = self.levels[mode] + self.pushes[t]
        return offset, {(y, t - 1): w for y, w in self.motion[x].items()}, variance

    def _simulate(self, rng):
        """What each slice shows. The readings are typical, so that a filter can follow them."""
        past, values, seen = (), {"bias": rng.gauss()}, defaultdict(dict)
        for t in range(self.last + 1):
            [mode] = rng.choices(self.modes, self._next(past, t))
            past = (*past, mode)[-self.memory :]
            for x in (*self.states, "gauge"):
                offset, weights, variance = self._law(x, mode, t)
                mean = offset + sum(w * values[y] for y, w in weights.items())
                values[x, t] = rng.gauss(mean, variance**0.5)
            if t and rng.random() < 0.6 and not (self.biased and len(self.modes) > 1 and t > 3):
                seen[t]["gauge"] = rounded(values["gauge", t])
            if t and rng.random() < 0.6 and len(self.modes) > 1:
                [seen[t]["lamp"]] = rng.choices(range(2), self.lamp[mode])
        return seen

    def _forward(self, asked, known):
        """Each history's weight, its mode in the asked slice and its normals, given `known` slices.

        Histories that end alike are merged, unless their normals differ.
        """
        start = Normals({}, {})
        worlds = [(1, (), None, start.adding("bias", 0, {}, 1) if self.biased else start)]
        for t in range(max(asked, known) + 1):
            seen, after = self.seen[t] if t <= known else {}, {}
            for (weight, past, kept, normals), mode in itertools.product(worlds, self.modes):
                weight *= real(self._next(past, t)[mode])
                for x in self.states:
                    normals = normals.adding((x, t), *self._law(x, mode, t))
                if "lamp" in seen:
                    weight *= real(self.lamp[mode][seen["lamp"]])
                if "gauge" in seen:
                    normals = normals.adding("gauge", *self._law("gauge", mode, t))
                    normals, density = normals.given("gauge", seen["gauge"])
                    weight *= density
                end = (*past, mode)[-self.memory :], mode if t == asked else kept
                key = *end, tuple(normals.means.values())
                after[key] = weight + after.get(key, [0])[0], *end, normals
            worlds = [world for world in after.values() if world[0]]
        return worlds

    def goal(self, rng):
        """A name and a value: the mode equals it, or a state passes it. None asks for the mean."""
        name = rng.choice([*self.states, *["mode"] * (len(self.modes) > 1)])
        if name == "mode":
            return name, rng.choice(self.modes)
        return name, between(rng, -1, 1) if rng.random() < 0.8 else None

    def answer(self, name, value, asked, known):
        """The goal's probability or mean, and the probability or density of the evidence."""
        total = part = 0
        for weight, _, mode, (means, covariances) in self._forward(asked, known):
            total, x = total + weight, (name, asked)
            if name == "mode" or value is None:
                part += weight * (mode == value if name == "mode" else means[x])
            else:
                part += weight * mp.ncdf((means[x] - real(value)) / mp.sqrt(covariances[x, x]))
        return part / total, total


def _sum(*terms):
    return " + ".join(f"({decimal(w)}) * {x}" if x else f"({decimal(w)})" for w, x in terms)


class Arguments:
    """A .pl program whose time is an argument. `ref` names a variable some slices back."""

    language, neck = "pl", ":-"

    def __init__(self, model, rng):
        self.model, self.rng = model, rng
        self.push = "push(D, T)"

    def at(self, name, t):
        return f"{name}({t})"

    def ref(self, name, lag=0):
        return self.at(name, "TSR"[lag])

    def rule(self, name, law, body, memory=1):
        times = [f"T >= {memory}", "S is T - 1", "R is T - 2"][: memory + 1]
        return f"{self.ref(name)} ~ {law} :- {', '.join([*times, *body])}."

    def inputs(self):
        yield from (f"push({decimal(d)}, {t})." for t, d in self.model.pushes.items())
        yield from (f"shake({t})." for t in (0, *(self.model.shakes or ())))
        yield from ["bias ~ normal(0, 1)."] * self.model.biased

    def bias(self):
        return "bias"

    def stickiness(self):
        """What a change of mode needs, and the clauses that keep it otherwise."""
        body = ["\\+ shake(T)", f"{self.ref('mode', 1)} ~= M"]
        return ["shake(T)"], [self.rule("mode", "val(M)", body)]

    def _finite(self, row, prefix):
        return f"finite([{', '.join(f'{decimal(p)}:{prefix}{i}' for i, p in enumerate(row))}])"

    def _normal(self, x, mean):
        spread = self.model.spreads[x]
        laws = f"normal({mean}, {decimal(spread)})", f"gaussian({mean}, {decimal(spread**2)})"
        return self.rng.choice(laws)

    def _linear(self, x, mode, weights, lag, body, others):
        names = {y: self.ref(y, lag) for y in weights}
        body = [*body, *[f"{self.ref('mode')} ~= m{mode}"] * (len(self.model.modes) > 1)]
        if self.rng.random() < 0.6:
            body += [f"{name} ~= {y.title()}" for y, name in names.items()]
            names = {y: y.title() for y in names}
        mean = _sum(
            (self.model.levels[mode], ""), *((weights[y], names[y]) for y in names), *others
        )
        if self.rng.random() < 0.5:
            mean, body = "Mean", [*body, f"Mean is {mean}"]
        return self.rule(x, self._normal(x, mean), body)

    def clauses(self):
        model = self.model
        needs, keeping = self.stickiness() if model.shakes is not None else ([], [])
        yield from (*keeping, *self.inputs())
        for past, row in model.rows.items() if len(model.modes) > 1 else ():
            law = self._finite(row, "m")
            if len(past) < model.memory:
                body = [f"{self.at('mode', 0)} ~= m{mode}" for mode in past] or ["true"]
                yield f"{self.at('mode', len(past))} ~ {law} {self.neck} {body[0]}."
            else:
                body = [f"{self.ref('mode', len(past) - i)} ~= m{m}" for i, m in enumerate(past)]
                yield self.rule("mode", law, needs + body, model.memory)
        for x in model.states:
            yield f"{self.at(x, 0)} ~ {self._normal(x, 0)}."
        for mode in model.modes:
            for x in model.states:
                yield self._linear(x, mode, model.motion[x], 1, [self.push], [(1, "D")])
            yield self._linear("gauge", mode, model.gauge, 0, [], [(1, self.bias())] * model.biased)
            if len(model.modes) > 1:
                body = [f"{self.ref('mode')} ~= m{mode}"]
                yield self.rule("lamp", self._finite(model.lamp[mode], "c"), body)

    def test(self, name, value):
        if name.startswith("mode"):
            return f"{name} ~= m{value}"
        return name if value is None else f"{name} > {decimal(value)}"

    def observed(self, sensor, t, value):
        return f"{self.at(sensor, t)} ~= {f'c{value}' if sensor == 'lamp' else decimal(value)}"

    def stated(self, goal):
        return f"evidence({goal})."

    def evidence(self, t):
        return [self.observed(sensor, t, value) for sensor, value in self.model.seen[t].items()]

    def text(self, stated):
        """With the evidence of these slices."""
        parts = [*self.clauses(), *(self.stated(goal) for t in stated for goal in self.evidence(t))]
        return lines(self.rng.sample(parts, len(parts)))


class Slices(Arguments):
    """DC's spelling."""

    def __init__(self, model, rng):
        super().__init__(model, rng)
        self.neck, self.wrapped = rng.choice([":=", ":=", ":-"]), rng.choice([0, 0.5])
        self.push = rng.choice(["action(push(D))", "action(push(D)):t+1"])
        self.copied_bias = rng.random() < 0.5

    def _name(self, name):
        return f"observation({name})" if name in ("lamp", "gauge") else name

    def at(self, name, t):
        return f"{self._name(name)}:{t}"

    def ref(self, name, lag=0):
        if lag < 2 and self.rng.random() < self.wrapped:
            return f"{('next', 'current')[lag]}({self._name(name)})"
        return self.at(name, ("t+1", "t", "t-1")[lag])

    def rule(self, name, law, body, memory=1):
        return f"{self.at(name, 't+1')} ~ {law} {self.neck} {', '.join(body) or 'true'}."

    def inputs(self):
        yield from (f"action(push({decimal(d)})):{t}." for t, d in self.model.pushes.items())
        yield from (f"action(shake):{t}." for t in self.model.shakes or ())
        yield from [f"bias{':0' * self.copied_bias} ~ normal(0, 1)."] * self.model.biased

    def bias(self):
        return self.ref("bias") if self.copied_bias else "bias"

    def stickiness(self):
        body = ["\\+ action(shake)", f"{self.ref('mode', 1)} ~= M"]
        keeping = self.rule("mode", "val(M)", body), ":- set_current2nextcopy(true)."
        return ["action(shake)"], [self.rng.choice(keeping)]


class Timesteps(Arguments):
    """BLOG's spelling."""

    language = "dblog"

    def at(self, name, t):
        return f"{name}(@{t})"

    def ref(self, name, lag=0):
        times = [["t"], ["prev(t)", "t - 1"], ["prev(prev(t))", "t - 2"]][lag]
        return f"{name}({self.rng.choice(times)})"

    def _by_mode(self, lag, ends):
        if len(ends) == 1:
            return ends[0]
        pairs = ", ".join(f"m{mode} -> {end}" for mode, end in enumerate(ends))
        return f"case {self.ref('mode', lag)} in {{{pairs}}}"

    def _finite(self, row, prefix):
        weights = (f"{prefix}{i} -> {decimal(p)}" for i, p in enumerate(row))
        return f"Categorical({{{', '.join(weights)}}})"

    def _step(self, memory, past=()):
        if len(past) == memory:
            return self._finite(self.model.rows[past], "m")
        ends = [self._step(memory, (*past, mode)) for mode in self.model.modes]
        return self._by_mode(memory - len(past), ends)

    def _linear(self, x, weights, lag, others):
        terms = [(w, self.ref(y, lag)) for y, w in weights.items()] + others
        variance = decimal(self.model.spreads[x] ** 2)
        means = (_sum((level, ""), *terms) for level in self.model.levels)
        return self._by_mode(0, [f"Gaussian({mean}, {variance})" for mean in means])

    def clauses(self):
        model = self.model
        yield "type Mode; distinct Mode m0, m1, m2; type Colour; distinct Colour c0, c1;"
        yield "random Real bias ~ Gaussian(0, 1);"
        ends = [f"if t == @{n} then {self._step(n)} else " for n in range(model.memory)]
        if model.shakes is not None:
            shaken = " | ".join(f"t == @{t}" for t in model.shakes) or "false"
            ends.append(f"if !({shaken}) then {self.ref('mode', 1)} else ")
        yield f"random Mode mode(Timestep t) ~ {''.join(ends)}{self._step(model.memory)};"
        lamp = self._by_mode(0, [self._finite(row, "c") for row in model.lamp])
        yield f"random Colour lamp(Timestep t) ~ {lamp};"
        gauge = self._linear("gauge", model.gauge, 0, [(1, "bias")] * model.biased)
        yield f"random Real gauge(Timestep t) ~ {gauge};"
        pushes = "".join(f"if t == @{t} then {decimal(d)} else " for t, d in model.pushes.items())
        yield f"fixed Real push(Timestep t) = {pushes}0.0;"
        for x in model.states:
            start = f"Gaussian(0, {decimal(model.spreads[x] ** 2)})"
            step = self._linear(x, model.motion[x], 1, [(1, "push(t)")])
            yield f"random Real {x}(Timestep t) ~ if t == @0 then {start} else {step};"

    def test(self, name, value):
        return super().test(name, value).replace("~=", "==")

    def observed(self, sensor, t, value):
        return super().observed(sensor, t, value).replace("~=", "=")

    def stated(self, goal):
        return f"obs {goal};"


def _writer(rng):
    return rng.choice([Slices, Slices, Timesteps, Arguments])(Dynamics(rng), rng)


def slices(rng):
    """Asks about the past, the present or the next slice, given all the evidence."""
    writer = _writer(rng)
    model = writer.model
    (name, value), asked = model.goal(rng), rng.randint(0, model.last + 1)
    truth, _ = model.answer(name, value, asked, model.last)
    stated = [t for t in range(model.last + 1) if rng.random() < 0.7]
    given = [goal for t in range(model.last + 1) if t not in stated for goal in writer.evidence(t)]
    goal, text = writer.test(writer.at(name, asked), value), writer.text(stated)
    return Case(
        text, goal, truth, tuple(given), mean=value is None, language=writer.language, effort=2
    )


def filtered(rng):
    """After each step the filter is near the truth about this slice or the next, or it warns."""
    writer = _writer(rng)
    model, close = writer.model, []
    stated = rng.choice([0, rng.randrange(model.last)])
    text = writer.text(range(stated + 1))
    try:
        tracker = hplp.parse(text, writer.language).filter(PARTICLES, seed=1)
        for t in [t for t in range(stated + 1, model.last + 1) if model.seen[t]][:8]:
            tracker.step(writer.evidence(t))  # It skips the slices in which nothing was seen.
            (name, value), asked = model.goal(rng), t + (rng.random() < 0.3)
            bare = asked == t and rng.random() < 0.5
            row = tracker.sample(writer.test(name if bare else writer.at(name, asked), value))
            truth, evidence = model.answer(name, value, asked, t)
            miss = abs((row.mean if value is None else row.estimate) - truth)
            near = miss <= STANDARD_ERRORS * row.stderr + 10 / PARTICLES
            near &= abs(tracker.log_evidence - mp.log(evidence)) < EVIDENCE_ERROR
            if not (near or row.warnings):
                found = f"{row} and a log evidence of {tracker.log_evidence}"
                raise Unsound(f"slice {t} gives {found}, not {truth} and {mp.log(evidence)}")
            close.append(not row.warnings)
    except Exception as error:
        error.add_note(f"{text}\n{dict(model.seen)}")
        raise
    return ["answered", *["within 1e-3"] * all(close)] if close else []
