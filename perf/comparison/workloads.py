"""The tables and queries of a comparison. Data is generated once, and appears whole or not at all."""

import hashlib
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

SUITES = Path(__file__).resolve().parent.parent / "suites"
TPCH_NOTICE = "Derived from TPC-H: these are not audited TPC results, and do not compare with published ones."
BLOCK = re.compile(r"^-- (shape|table|query) (\S+)(.*?)\n(.*?);\s*$", re.DOTALL | re.MULTILINE)
MACROS = """
create macro scaled(n) as (n * {scale})::bigint;
create macro pick(i, salt, n) as (hash(i, salt, {seed}) % n::ubigint)::bigint;
create macro unit(i, salt) as pick(i, salt, 1000000000) / 1e9;
create macro scatter(n) as case when n is not null then (hash(n::bigint) >> 2)::bigint end;
"""


@dataclass(frozen=True)
class Workload:
    title: str
    tables: dict[str, Path]
    queries: dict[str, str]
    notice: str = ""

    def only(self, parts: list[str]) -> "Workload":
        """The queries whose names hold one of `parts`, and the tables that they mention."""
        queries = {name: sql for name, sql in self.queries.items() if any(part in name for part in parts)}
        if not queries:
            sys.exit(f"no query matches {','.join(parts)}; there are {', '.join(self.queries) or 'none'}")
        words = set(re.findall(r"\w+", " ".join(queries.values()).lower()))
        tables = {name: path for name, path in self.tables.items() if name.lower() in words}
        return Workload(self.title, tables, queries, self.notice)


def quoted(text: object) -> str:
    """As an SQL literal."""
    return "'" + str(text).replace("'", "''") + "'"


def tpch(binary: Path, data: Path, scale: float, seed: int, skew: float | None) -> Workload:
    """The program's own tables and queries, which every engine gets unchanged."""
    title = f"TPC-H at scale {scale:g}" + ("" if skew is None else f", skew {skew:g}")
    folder = data / (f"tpch-{scale:g}" + ("" if skew is None else f"-skew-{skew:g}"))
    with tempfile.TemporaryDirectory() as exported:
        command = [str(binary), "tpch", f"--scale={scale}", f"--seed={seed}", f"--data={folder}", "--export", exported]
        if subprocess.run(command + ([] if skew is None else [f"--skew={skew}"]), check=False).returncode:
            sys.exit("the TPC-H data could not be made")
        queries = {path.stem: path.read_text().strip("; \n") for path in sorted(Path(exported).iterdir())}
    return Workload(title, {path.stem: path for path in folder.glob("*.parquet")}, queries, TPCH_NOTICE)


def blocks(text: str, wanted: str) -> list[tuple[str, str, str]]:
    """The name, options and SQL of each block of one kind. One with {shape} in its name is repeated for each shape."""
    found = BLOCK.findall(text)
    shapes = {name: sql for kind, name, _, sql in found if kind == "shape"}
    return [
        (name.replace("{shape}", shape), options.strip(), sql.replace("{shape}", shape).replace("{key}", key))
        for kind, name, options, sql in found
        if kind == wanted
        for shape, key in (shapes if "{shape}" in name else {"": ""}).items()
    ]


def suite(name: str, data: Path, scale: float, seed: int) -> Workload:
    """One .sql file of blocks, in the format that docs/benchmarks.md gives. DuckDB writes its tables."""
    path = Path(name) if name.lower().endswith(".sql") else SUITES / f"{name}.sql"
    if not path.is_file():
        known = ", ".join(sorted(file.stem for file in SUITES.glob("*.sql")))
        sys.exit(f"there is no workload {name}; give tpch, {known} or a .sql file")
    text = path.read_text(encoding="utf-8-sig")
    tables = [(table if "." in table else f"{table}.parquet", how, sql) for table, how, sql in blocks(text, "table")]
    recipe = hashlib.sha256(repr(tables).encode()).hexdigest()[:8]
    folder = data / f"{path.stem}-{scale:g}-{seed}-{recipe}"
    if not folder.exists():
        write_tables(folder, tables, MACROS.format(scale=scale, seed=seed))
    return Workload(
        f"The {path.stem} suite at scale {scale:g}",
        {Path(file).stem: folder / file for file, _, _ in tables},
        {query: sql for query, _, sql in blocks(text, "query")},
    )


def write_tables(folder: Path, tables: list[tuple[str, str, str]], macros: str) -> None:
    import duckdb

    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch, duckdb.connect() as database:
        unfinished = Path(scratch) / folder.name
        unfinished.mkdir()
        database.execute(f"set enable_progress_bar = false; set temp_directory = {quoted(scratch)}; {macros}")
        for file, options, sql in tables:
            try:
                database.execute(f"copy ({sql}\n) to {quoted(unfinished / file)} {options}")
            except duckdb.Error as error:
                sys.exit(f"cannot make {file}: {error}")
        unfinished.rename(folder)
