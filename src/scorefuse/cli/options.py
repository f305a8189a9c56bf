"""Options that several commands share."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, TypeAlias

from cyclopts import Group, Parameter

from scorefuse.base.errors import InputError
from scorefuse.cli.parsing import all_items

if TYPE_CHECKING:
    from scorefuse.selection.job import Job
    from scorefuse.trials.table import Trials

Report: TypeAlias = Annotated[Path | None, Parameter(help="Also write a self-contained HTML report here.")]
By: TypeAlias = Annotated[
    Sequence[str],
    Parameter(
        help="Also give the rates for each value of these columns, such as sex, or for bands of age.",
        metavar="A,B",
        converter=all_items,
    ),
]
_OPERATING_POINT = Group("Operating point", sort_key=5)


@Parameter(name="*", group=_OPERATING_POINT)
@dataclass(frozen=True)
class Pricing:
    """
    Parameters
    ----------
    cost_fp
        The cost of a false positive (1 by default), or one per kind of negative: spoof=20,nontarget=10.
    cost_fn
        The cost of a false negative (1 by default).
    prior
        The share of positives to plan for, or 'data' for the table's own. 0.5 if the costs are equal.
    """

    cost_fp: Annotated[str | None, Parameter(metavar="COST")] = None
    cost_fn: Annotated[float | None, Parameter(metavar="COST")] = None
    prior: Annotated[str | None, Parameter(metavar="SHARE")] = None

    @property
    def given(self) -> bool:
        return self != Pricing()

    @property
    def values(self) -> tuple[float | str, float, str | None]:
        return (
            1.0 if self.cost_fp is None else self.cost_fp,
            1.0 if self.cost_fn is None else self.cost_fn,
            self.prior,
        )


@Parameter(name="*", group=_OPERATING_POINT)
@dataclass(frozen=True)
class Aim(Pricing):
    """
    Parameters
    ----------
    require
        Limits that must hold on new trials: 'tpr>=0.98', 'fpr<=0.1%', 'fpr[spoof]<=1%' or several.
    on_missing
        What a missing vote counts as, and what a trial with no usable score gets.
    seed
        Seeds splits and searches.
    jobs
        The number of threads; all cores by default.
    """

    require: Annotated[str | None, Parameter(metavar="LIMITS")] = None
    on_missing: Literal["reject", "accept"] = "reject"
    seed: int = 0
    jobs: int | None = None

    def job(
        self, trials: "Trials", lower: Sequence[str] | None, confidence: str, threshold: str | None = None
    ) -> "Job":
        from scorefuse.selection.job import Job

        cost_fp, cost_fn, prior = self.values
        return Job.stated(
            trials,
            require=self.require,
            confidence=None if confidence.lower() == "none" else number("--confidence", confidence, "none"),
            cost_fp=cost_fp,
            cost_fn=cost_fn,
            prior=prior,
            lower=lower,
            on_missing=self.on_missing,
            threshold=_threshold(threshold),
            random_state=self.seed,
            n_jobs=self.jobs,
        )


def _threshold(text: str | None) -> float | Literal["eer"] | None:
    if text is None:
        return None
    return "eer" if text == "eer" else number("--threshold", text, "eer")


def number(option: str, text: str, other: str | None = None) -> float:
    """Read `0.95` or `95%`. `other` is the word that the option takes instead of a number."""
    try:
        return float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        instead = f" or {other!r}" if other else ""
        raise InputError(f"{option} takes a number{instead}, not {text!r}") from None


def settings(options: Sequence[str]) -> dict[str, str]:
    """Read each `--option name=value`."""
    pairs = [option.partition("=") for option in options]
    if wrong := [name for name, sign, _ in pairs if not sign]:
        raise InputError(f"--option takes name=value, not {wrong[0]!r}")
    return {name.strip(): value.strip() for name, _, value in pairs}
