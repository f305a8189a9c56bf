"""System outputs and keys of NIST's speaker recognition evaluations."""

from scorefuse.trials.formats.format import Format
from scorefuse.trials.sourced import Table

_KEYS = ("modelid", "segmentid", "side")


def _key(table: Table) -> Table:
    return table if table.find("label") else table.rename({"targettype": "label"})


def _output(table: Table) -> Table:
    return table if table.find("score") else table.rename({"LLR": "score"})


FORMATS = (
    Format("nist", "NIST SRE key", headers=("modelid", "segmentid", "targettype"), keys=_KEYS, finish=_key),
    Format("nist", "NIST SRE output", headers=("modelid", "segmentid", "LLR"), keys=_KEYS, finish=_output),
)
