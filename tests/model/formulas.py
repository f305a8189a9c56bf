"""Random formulas that keep the rules of `scorefuse.model.graph`, and scores that try them."""

import random

import numpy as np

from scorefuse.model import graph

WIDTH = 4
MARKS = [-2.0, -0.5, 0.0, 0.25, 1.0, 3.0]  # both scores and constants, so that ties happen


def awkward_scores(trials, seed):
    rng = np.random.default_rng(seed)
    special = rng.choice([*MARKS, np.nan, np.nan, np.inf, -np.inf, 1e308, -1e308, -0.0], (trials, WIDTH))
    return np.where(rng.random((trials, WIDTH)) < 0.3, special, rng.normal(0, 2, (trials, WIDTH)))


def random_formula(seed, size=60):
    def formula(columns):
        rng = random.Random(seed)
        values = [graph.clip(column, -5.0, 5.0) for column in columns]

        def value():
            return rng.choice(values)

        def operand():
            return value() if rng.random() < 0.6 else rng.choice(MARKS)

        def known():
            return graph.fill(value(), rng.choice(MARKS))

        def test():
            return rng.choice(tests)()

        tests = [
            lambda: value() >= operand(),
            lambda: value() > operand(),
            lambda: rng.choice(columns) <= operand(),
            lambda: value() < operand(),
            lambda: graph.missing(value()),
            lambda: graph.present(value()),
            lambda: graph.all_of([test(), test()]),
            lambda: graph.any_of([test(), test()]),
        ]
        steps = [
            lambda: value() * operand() + operand(),
            lambda: operand() - value() * operand(),
            lambda: -value() - operand(),
            lambda: operand() / (graph.absolute(value()) + 0.5),
            lambda: graph.sigmoid(value()),
            lambda: graph.log(graph.absolute(value()) + 0.001),
            lambda: graph.sqrt(graph.absolute(value())),
            lambda: graph.minimum(known(), known(), 1.0),
            lambda: graph.maximum(known(), known()),
            lambda: graph.blank(value(), 1.0),
            lambda: graph.where(test(), operand(), operand()),
            lambda: graph.where(test(), operand(), operand()),
            lambda: graph.take(
                graph.locate(value(), sorted(rng.choices(MARKS, k=rng.randint(1, 9)))) - 1.0,
                [rng.random() for _ in range(rng.randint(1, 9))],
            ),
        ]
        for _ in range(size):
            result = rng.choice(steps)()
            if isinstance(result, graph.Node):
                values.append(graph.clip(result, -50.0, 50.0) if rng.random() < 0.3 else result)
        return [*values[-12:], graph.where(test(), 1.0, 0.0), 2.5]

    return formula
