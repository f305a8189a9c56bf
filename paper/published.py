"""The paper's own figures. Rates are (FPR, TPR) in percent."""

# Tables 3-5, by (cost of a false positive, classifiers): traditional train and test, swarm train and test.
RATES = {
    (1.0, 5): ((12.2, 83.51), (13.95, 82.89), (12.8, 86.4), (13.55, 85.71)),
    (1.0, 7): ((12.5, 83.65), (13.15, 82.96), (12.4, 86.67), (14.9, 85.85)),
    (0.1, 5): ((88.2, 100), (90.1, 99.93), (57.3, 99.17), (61.05, 98.55)),
    (0.1, 7): ((91.8, 100), (92.75, 99.93), (61.2, 99.58), (64.1, 98.49)),
    (1.9, 5): ((0.2, 19.91), (0.1, 20.26), (0.5, 41.62), (0.85, 40.93)),
    (1.9, 7): ((0.2, 16.34), (0.1, 15.38), (0.2, 37.22), (0.5, 36.81)),
}

# Table 6, by classifiers: the averaged sum and the swarm, each fitted and scored on the same data.
AT_98_PERCENT = {2: ((54.67, 98.17), (53.9667, 98.2143)), 3: ((51.17, 98.03), (50.2333, 98.0311))}


def held_out_costs(cost_fp, classifiers):
    """The traditional and the swarm's test cost, from their rates: the printed table of costs has a typo."""
    tests = RATES[cost_fp, classifiers][1::2]
    return [(cost_fp * fpr + (2 - cost_fp) * (100 - tpr)) / 100 for fpr, tpr in tests]
