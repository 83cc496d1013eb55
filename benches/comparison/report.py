"""Figures beside their targets."""

import operator
from dataclasses import dataclass, field

_RELATIONS = {"at least": operator.ge, "at most": operator.le, "below": operator.lt}


@dataclass
class Report:
    figures: dict[str, float] = field(default_factory=dict)
    _targets: list[list[str]] = field(default_factory=list)
    _medians: list[list[str]] = field(default_factory=list)

    def judge(self, key: str, measure: str, value: float, relation: str, target: float, unit: str = "") -> None:
        outcome = "met" if _RELATIONS[relation](value, target) else "**missed**"
        self.tell(key, measure, value, unit, f"{relation} {target:g}{unit}", outcome)

    def tell(self, key: str, measure: str, value: float, unit: str, target: str = "", outcome: str = "") -> None:
        self.figures[key] = round(value, 3)
        shown = f"{value:.2f}" if value < 100 else f"{value:.0f}"
        self._targets.append([measure, f"{shown}{unit}", target, outcome])

    def note(self, workload: str, contender: str, rates: list[float], rate: float, peak_mb: float) -> None:
        spread = f"{min(rates):,.0f} to {max(rates):,.0f}"
        self._medians.append([workload, contender, f"{rate:,.0f}", spread, f"{1e6 / rate:.2f}", f"{peak_mb:.0f}"])

    def markdown(self) -> str:
        medians = ["workload", "contender", "records per CPU-second", "range", "µs a record", "peak MB"]
        tables = [(medians, self._medians), (["measure", "measured", "target", "outcome"], self._targets)]
        return "\n".join(
            "".join(f"| {' | '.join(row)} |\n" for row in [head, ["---"] * len(head), *rows])
            for head, rows in tables
            if rows
        )
