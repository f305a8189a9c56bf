"""The labelled table that fit, evaluate and compare start from, and the findings that they end with."""

import shlex
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from scorefuse.base import progress
from scorefuse.base.errors import InputError
from scorefuse.cli.output import tell
from scorefuse.cli.sources import Columns, Reading
from scorefuse.model.model import Labelling, Model
from scorefuse.selection.findings import Findings
from scorefuse.trials.arrays import check_both_classes
from scorefuse.trials.roles import Roles, codes_of, labelled_trials
from scorefuse.trials.suspicions import suspicions
from scorefuse.trials.table import Codes, Trials


@dataclass(frozen=True, eq=False)
class Labelled:
    trials: Trials
    roles: Roles
    account: tuple[str, ...]
    subgroups: dict[str, Codes]

    @classmethod
    def read(
        cls,
        files: Sequence[str],
        reading: Reading,
        roles: Roles,
        by: Sequence[str] = (),
        optional: bool = False,
        both_classes: bool = True,
    ) -> "Labelled":
        """Read the files and say what was found. With `optional`, group and kind columns may be absent."""
        with progress.step("Reading"):
            table = reading.load(files, roles.label)
            if optional:
                group = roles.group if all(map(table.find, roles.group or ())) else None
                roles = replace(roles, group=group, kind=roles.kind and table.find(roles.kind))
            subgroups = {name: codes_of(table, table.column(name, "--by")) for name in by}
            rest = table
            if roles.scores is None:  # a numeric subgroup column is no detector
                others = {table.find(name) for name in by} - set(map(table.find, roles.beside_scores))
                rest = replace(table, frame=table.frame.drop(filter(None, others)))
            trials, roles = labelled_trials(rest, roles)
        account = (*table.account, *roles.describe())
        tell(account)
        try:
            if both_classes:
                check_both_classes(trials)
        except InputError as error:
            raise InputError(f"{table.name}, column {roles.label!r}: {error}") from None
        return cls(trials, roles, account, subgroups)

    def stamped(self, model: Model) -> Model:
        """The model with what it takes to read a later table the same way."""
        roles = self.roles
        labelling = Labelling(roles.label, roles.positive, roles.group or (), roles.kind)
        return replace(model, labelling=labelling, missing_codes=roles.missing)

    def completed(self, findings: Findings) -> Findings:
        """Add what the table itself showed, and tell the user what is suspicious in it."""
        from scorefuse.selection.studies import by_subgroup

        suspect = suspicions(self.trials, findings.lower)
        tell(f"Note: {line}" for line in suspect)
        return replace(
            findings,
            account=self.account,
            suspicions=suspect,
            subgroups=by_subgroup(findings, self.subgroups),
            command=shlex.join(["scorefuse", *sys.argv[1:]]),
        )


def roles_of(model: Model, columns: Columns) -> Roles:
    """A model's own columns, and its labelling wherever the user names no other."""
    given, stored = columns.roles(), model.labelling
    if given.scores or given.lower is not None or given.side.names:
        raise InputError("with a model, the score columns and their directions come from the model")
    return replace(
        given,
        label=given.label if given.label != Columns().label else stored.label or given.label,
        positive=given.positive or stored.positive,
        group=given.group if given.group is not None else stored.groups or None,
        kind=given.kind or stored.kind,
        scores=model.detectors,
        lower=model.lower,
        missing=model.missing_codes,
        user=model.roles.user,
        quality=model.roles.quality,
        access=model.roles.access,
    )


def write_page(findings: Findings, path: Path) -> None:
    from scorefuse.report.page import write_report

    with progress.step("Writing the report"):
        write_report(findings, path)
    tell([f"Wrote {path}"])
