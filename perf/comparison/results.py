"""What a comparison measured, and its table."""

import statistics
from dataclasses import dataclass, field

OURS = "evenkeel"


@dataclass
class Result:
    """One engine on one query."""

    seconds: list[float] = field(default_factory=list)
    peak_mib: float = 0.0
    # Why its times do not count.
    fault: str | None = None


@dataclass
class Comparison:
    title: str
    method: str
    machine: str
    notice: str
    versions: dict[str, str]
    queries: dict[str, str]
    # By engine, evenkeel first, and then by query.
    results: dict[str, dict[str, Result]]

    def medians(self, engine: str) -> dict[str, float]:
        """Of the queries that the engine got right."""
        return {name: statistics.median(it.seconds) for name, it in self.results[engine].items() if not it.fault}

    def ratios(self, engine: str) -> dict[str, float]:
        """Its time over evenkeel's, for the queries that both got right."""
        ours = self.medians(OURS)
        return {name: seconds / ours[name] for name, seconds in self.medians(engine).items() if name in ours}

    def shared_queries(self) -> list[str]:
        """Those that every engine got right, but for engines that got none."""
        right = [medians for medians in map(self.medians, self.results) if medians]
        return [name for name in self.queries if right and all(name in medians for medians in right)]

    def table(self) -> list[list[str]]:
        medians, shared = [self.medians(engine) for engine in self.results], self.shared_queries()
        rows = [["query", *self.results]]
        rows += [[name, *(f"{it[name]:.4f}" if name in it else "-" for it in medians)] for name in self.queries]
        if shared:
            for label, total in (("sum", sum), ("geometric mean", statistics.geometric_mean)):
                cells = [f"{total([it[name] for name in shared]):.4f}" if it else "-" for it in medians]
                rows.append([f"{label} of {len(shared)}", *cells])
        peaks = [max(result.peak_mib for result in results.values()) for results in self.results.values()]
        return [*rows, ["peak MiB", *(f"{peak:.0f}" for peak in peaks)]]

    def findings(self) -> list[str]:
        lines = [f"{OURS} gave {len(self.medians(OURS))} of {len(self.queries)} answers right."]
        for engine in self.results:
            if engine != OURS and (ratios := self.ratios(engine)):
                mean, least = statistics.geometric_mean(ratios.values()), min(ratios, key=ratios.__getitem__)
                lines.append(
                    f"{engine} takes {mean:.2f}x as long over {len(ratios)} queries, "
                    f"and {ratios[least]:.2f}x at the least ({least})."
                )
        for engine, results in self.results.items():
            lines += [f"{engine} {name}: {result.fault}" for name, result in results.items() if result.fault]
        return lines

    def text(self) -> str:
        rows = self.table()
        first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
        table = ["  ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in rows]
        return "\n".join([self.title, self.machine, self.method, "", *table, "", *self.findings(), self.notice]).strip()
