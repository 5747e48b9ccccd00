"""The results of the benchmarks of other libraries' models, as tables."""

from benchmarks.detectors import NAMES as DETECTORS
from benchmarks.latency_tables import Table
from benchmarks.results_file import read


def detectors() -> Table:
    rows = {row["model"]: row for row in read("detectors")["rows"]}
    table: Table = [["Model", "Engines", "Unconverted", "Converted", "Speed-up", "Error"]]
    for name in DETECTORS:
        if row := rows.get(name):
            before, after = row["unconverted_ms"], row["converted_ms"]
            times = f"{before:.1f}", f"{after:.1f}", f"{before / after:.1f}x"
            table.append([name, row["engines"], *times, f"{row['error']:.0e}"])
        else:
            table.append([name, "no result", *"––––"])
    return table
