"""Random tables, and the statements that load them."""

from dataclasses import dataclass
from random import Random

from .values import BIGINT, BY_KIND, INTEGER, KINDS, VARCHAR, Type

Row = list[str | None]

# Parquet has no 128-bit integer, and keeps intervals only to the millisecond.
NOT_IN_PARQUET = {"HUGEINT", "INTERVAL"}
FILES = [
    ("duckdb", "FORMAT parquet"),
    ("duckdb", "FORMAT parquet, PARQUET_VERSION v2, COMPRESSION zstd"),
    ("evenkeel", "FORMAT parquet, ROW_GROUP_SIZE {group}"),
]
ID_STEP = 100


@dataclass(frozen=True)
class Table:
    """Every table has the columns `id`, which is unique, `k` and `s`. Its rows are repeated `copies` times."""

    name: str
    columns: dict[str, Type]
    rows: list[Row]
    copies: int
    # Who writes the Parquet file that evenkeel reads, and how; None for a loaded table.
    file: tuple[str, str] | None

    @property
    def size(self) -> int:
        return len(self.rows) * self.copies

    def create(self, name: str) -> str:
        types = self.columns.values()
        rows = [", ".join(map(Type.literal, types, row)) for row in self.rows or [[None] * len(types)]]
        query = f"FROM (VALUES ({'), ('.join(rows)})) v({', '.join(self.columns)})"
        if self.copies > 1:
            spread = f"(id + {ID_STEP} * r)::INTEGER AS id, (k + r % 50 * (id % 2))::{self.columns['k'].name} AS k"
            query = f"SELECT v.* REPLACE ({spread}) {query}, range({self.copies}) copies(r) ORDER BY 1"
        return f"CREATE OR REPLACE TABLE {name} AS {query}{'' if self.rows else ' LIMIT 0'};"


def random_column(random: Random, type_: Type, rows: int) -> Row:
    pool = [type_.draw(random) for _ in range(random.choice([1, 3, 6, 12, 40, 40]))]
    pool += pool[:1] * random.choice([0, 0, 0, 4 * len(pool)])  # A hot value
    values = random.choices(pool, k=rows)
    if random.random() < 0.2:
        values.sort(key=lambda value: (len(value), value))
    nulls = random.choice([0.0] * 8 + [0.1, 0.2] * 5 + [0.7, 1.0])
    return [None if random.random() < nulls else value for value in values]


def random_table(random: Random, name: str, rows: int, copies: int) -> Table:
    file = None
    if random.random() < 0.35:
        writer, options = random.choice(FILES)
        file = writer, options.format(group=random.choice([3, 10, 1000]) * copies)
    types = [random.choice(BY_KIND[random.choice([*KINDS, *BY_KIND])]) for _ in range(9)]
    columns = {"id": INTEGER, "k": random.choice([INTEGER, BIGINT]), "s": VARCHAR}
    columns |= {f"x{n}": type_ for n, type_ in enumerate(types) if not (file and type_.name in NOT_IN_PARQUET)}
    cells = [random_column(random, type_, rows) for type_ in columns.values()]
    cells[0] = [str(n) for n in range(rows)]
    return Table(name, columns, [list(row) for row in zip(*cells, strict=True)], copies, file)


def random_tables(random: Random, most_copies: int) -> list[Table]:
    sizes = [random.choice(choice) for choice in ([12, 20, 35], [5, 9, 17], [3, 8, 25], [0, 1, 2, 3, 4, 5, 6, 7])]
    copies = [random.choice([1] * 14 + [10, most_copies]), 1, 1, 1]
    return [random_table(random, f"t{n}", rows, copies[n]) for n, rows in enumerate(sizes)]
