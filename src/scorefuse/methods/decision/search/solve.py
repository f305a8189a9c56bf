"""The way from trials to a rule: smooth the trials, pick detectors, search, shorten, place thresholds."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from scorefuse.base.arrays import Bools
from scorefuse.base.errors import InputError
from scorefuse.methods.decision.formula import parse_formula
from scorefuse.methods.decision.search.choose import shortlist, useful_detectors
from scorefuse.methods.decision.search.descent import descend
from scorefuse.methods.decision.search.fixed import fit_thresholds
from scorefuse.methods.decision.search.limits import within_limits
from scorefuse.methods.decision.search.placing import centred, off_scores
from scorefuse.methods.decision.search.problem import Problem, Solution
from scorefuse.methods.decision.search.proof import Proof, prove
from scorefuse.methods.decision.search.restarts import Effort
from scorefuse.methods.decision.search.shorten import essential, shorten
from scorefuse.methods.decision.search.simplest import simplest
from scorefuse.methods.decision.search.smoothing import Smoothed, smoothed
from scorefuse.methods.decision.search.tables import is_monotone
from scorefuse.methods.method import Task
from scorefuse.model.forms.rule import MAX_DETECTORS
from scorefuse.trials.table import Trials

if TYPE_CHECKING:
    from scorefuse.methods.decision.rule import Rule

PROOF_SECONDS = 60.0
SEARCHED_WHOLE = 7  # from more detectors than this, a regularised rule picks only those that help
FLAT = 0.1  # a regularised threshold is centred where the loss is within this share of a detector's price


@dataclass(frozen=True)
class Found:
    """A rule on the problem's detectors, with its thresholds placed."""

    problem: Problem
    rule: Solution
    notes: tuple[str, ...] = ()
    details: Mapping[str, Any] = field(default_factory=dict)


def solve(method: "Rule", trials: Trials, task: Task) -> Found:
    seconds = method.time_limit or (PROOF_SECONDS if method.search == "exact" else math.inf)
    effort = Effort(method.restarts or (8 if method.regularized else 64), time.monotonic() + seconds)
    problem = Problem.of(trials, task)
    columns, table = list(problem.columns), None
    if method.formula is not None:
        named, table = parse_formula(method.formula, trials.detectors)
        columns = list(named)
        if method.search == "exact" and not is_monotone(table):
            raise InputError(
                "search 'exact' cannot take a formula in which a yes vote counts against a trial"
            )
    elif method.regularized:
        columns = shortlist(problem, method.monotone, effort)
    narrow = problem.select(columns)
    if method.regularized:
        found = regularized(
            method, narrow, smoothed(narrow, trials.positives, trials.negatives), table, effort
        )
    else:
        found = _plain(method, narrow, table, effort)
    return replace(found, problem=problem, rule=found.rule.among(columns))


def _plain(method: "Rule", problem: Problem, table: Bools | None, effort: Effort) -> Found:
    found = _search(method, Smoothed(problem, 0.0), table, effort)
    return replace(found, rule=centred(problem, found.rule))


def regularized(
    method: "Rule", problem: Problem, guess: Smoothed, table: Bools | None, effort: Effort
) -> Found:
    """Search the smoothed rows, and see that the rule meets any limits on the real ones."""
    found = _search(method, guess, table, effort)
    rule = centred(
        guess.problem, found.rule, FLAT * guess.price * guess.problem.stake * (not problem.limited)
    )
    rule = off_scores(problem, rule)
    if rule.columns and problem.excess(problem.rates(rule)):
        moved = fit_thresholds(problem.select(rule.columns), rule.table, Effort(0), rule.thresholds[None])
        rule = centred(problem, moved.among(rule.columns))
    if problem.limited and (not rule.columns or problem.excess(problem.rates(rule))):
        return _plain(method, problem, table, effort)
    return replace(found, problem=problem, rule=rule)


def _search(method: "Rule", guess: Smoothed, table: Bools | None, effort: Effort) -> Found:
    problem, price = guess
    columns = list(problem.columns)
    if table is None:
        wide = len(columns) > SEARCHED_WHOLE
        columns = useful_detectors(problem, method.monotone, MAX_DETECTORS, effort, price * wide)
    narrow = problem.select(columns)
    details: dict[str, Any] = {}
    notes: tuple[str, ...] = ()
    if table is not None:
        rule = fit_thresholds(narrow, table, effort)
    elif method.search == "swarm":
        from scorefuse.methods.decision.swarm import swarm_search

        rule, details = swarm_search(narrow, method.swarm, method.monotone, effort)
    elif method.search == "pbpo":
        from scorefuse.methods.decision.pbpo import pbpo_search

        rule = pbpo_search(narrow, method.monotone, effort)
    elif narrow.limited:
        rule = within_limits(narrow, method.monotone, effort, price)
    else:
        rule = descend(narrow, method.monotone, effort)
    if method.search == "exact":
        proof = prove(
            narrow, rule, method.monotone or table is not None, effort, keep_table=table is not None
        )
        rule, notes = proof.rule, (_verdict(proof, narrow, guess),)
        details = {"cost": proof.objective, "lower_bound": proof.lower_bound, "gap": proof.gap}
        details["proven"] = not proof.gap
    if table is None:
        priced = price and not narrow.limited
        rule = simplest(narrow, rule, method.monotone, price) if priced else shorten(narrow, rule)
    return Found(problem, essential(rule).among(columns), notes, details)


def _verdict(proof: Proof, problem: Problem, whole: Smoothed) -> str:
    rows = "smoothed training trials" if whole.price else "training trials"
    rules = "rule" if problem is whole.problem else f"rule on the {len(problem.columns)} chosen detectors"
    rules += " that meets the limits" * problem.limited
    if not proof.gap:
        return f"Proven: no {rules} does better on the {rows} than {proof.objective:.6g}."
    return (
        f"Not proven best: the rule reaches {proof.objective:.6g} on the {rows}, and no {rules} "
        f"goes below {proof.lower_bound:.6g} (a gap of {proof.gap:.2g})."
    )
