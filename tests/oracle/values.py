"""The column types, and the values that each is tested with.

Types that can stand for one another share a kind. Three kinds are tame: `key`, `money` and `real` hold small numbers,
whose sums and products neither overflow nor round, so that any order of evaluation gives one result.
"""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from random import Random

TAME = {"int": "key", "dec": "money", "float": "real"}


@dataclass(frozen=True)
class Type:
    name: str
    kind: str
    notable: list[str]
    arbitrary: Callable[[Random], object] | None = None

    def literal(self, value: str | None) -> str:
        if value is None:
            return f"NULL::{self.name}"
        return f"({value})::{self.name}" if self.kind in NESTED else f"{quote(value)}::{self.name}"

    def draw(self, random: Random) -> str:
        return str(self.arbitrary(random)) if self.arbitrary and random.random() < 0.4 else random.choice(self.notable)


def quote(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def integers(name: str, least: int, most: int) -> Type:
    edges = [sign * (1 << bits) + step for bits in (7, 31, 32, 63, 64) for sign in (1, -1) for step in (-1, 0)]
    values = [value for value in [1, 0, 2, 3, -1, 10, least, most, most - 1, *edges] if least <= value <= most]
    return Type(name, "int", list(map(str, values)), lambda r: r.randint(least, most) >> r.randrange(most.bit_length()))


def decimals(digits: int, scale: int) -> Type:
    most = "9" * (digits - scale) + "." + "9" * scale
    values = ["1", "0", "-1", "2.5", "-0.5", "1.5", "10", "0." + "1".zfill(scale), most, "-" + most]

    def arbitrary(r: Random) -> str:
        return f"{r.choice('+-')}{r.randrange(10 ** r.randint(0, digits - scale))}.{r.randrange(10**scale)}"

    return Type(f"DECIMAL({digits},{scale})", "dec", values, arbitrary)


def moment(random: Random) -> datetime:
    return datetime(1960, 1, 1) + timedelta(seconds=random.randrange(24 * 10**8), microseconds=random.choice([0, 1500]))


def day(random: Random) -> date:
    return moment(random).date()


def word(random: Random) -> str:
    return "".join(random.choices("aaabbcAB é,%_1", k=random.choice([1, 2, 3, 5, 11, 12, 13, 20, 70])))


def numbers(random: Random) -> str:
    return "[" + ", ".join(random.choices(["0", "1", "2", "3", "-7", "NULL"], k=random.randrange(6))) + "]"


FLOATS = ["1", "0", "-0.0", "nan", "inf", "-inf", "-1", "0.5", "2.5", "-1.5", "0.1", "100", "16777216", "1e-7", "3e38"]
TEXTS = ["a", "", "b", "A", "ab", "abc", " a ", "a,b", "é", "žena", "日本語", "e\u0301x", "🦆", "%", "a_c", "it's", '"']
TEXTS += ["twelve bytes", "twelve bytes!", "twelve bytes?", "ab" * 150, "ab" * 150 + "c", "a\nb", "NULL", "12", "-1.5"]
DATES = ["2024-02-29", "1970-01-01", "1969-12-31", "2000-01-01", "2021-01-03", "2023-12-31", "2024-01-31", "1900-03-01"]
MOMENTS = [*DATES, "2024-02-29 23:59:59.999999", "1969-12-31 23:59:59.5", "2024-03-10 02:30:00", "2024-11-03 01:30:00"]
FAR = ["0001-01-01", "9999-12-31", "infinity", "-infinity"]
SPANS = [
    "1 day",
    "0 seconds",
    "24 hours",
    "1 month",
    "30 days",
    "-1 day",
    "90 minutes",
    "1.5 seconds",
    "-3 months",
    "45 days",
]
UUIDS = [f"{digit * 8}-0000-4000-8000-00000000000{last}" for digit in "07f8" for last in "01"]
NESTED = {"ints", "texts", "struct", "map"}

INTEGER = Type("INTEGER", "key", ["1", "0", "2", "3", "4", "5", "-1", "7"], lambda r: r.randint(-3, 20))
BIGINT = Type("BIGINT", "key", ["1", "0", "2", "3", "4", "5", "-2", "1000"], lambda r: r.randint(-3, 20))
VARCHAR = Type("VARCHAR", "text", TEXTS, word)
TYPES = [
    INTEGER,
    BIGINT,
    VARCHAR,
    Type("BOOLEAN", "bool", ["true", "false"]),
    Type("DECIMAL(9,2)", "money", ["1", "0", "2.5", "-0.01", "3", "99.99"], lambda r: r.randint(-999, 999) / 100),
    Type("DOUBLE", "real", ["1", "0", "2.5", "-0.25", "3", "100"], lambda r: r.randint(-40, 40) / 4),
    *(
        integers(name, -(1 << bits), (1 << bits) - 1)
        for name, bits in [("INTEGER", 31), ("BIGINT", 63), ("TINYINT", 7), ("SMALLINT", 15), ("HUGEINT", 127)]
    ),
    *(
        integers(name, 0, (1 << bits) - 1)
        for name, bits in [("UTINYINT", 8), ("USMALLINT", 16), ("UINTEGER", 32), ("UBIGINT", 64)]
    ),
    *(decimals(digits, scale) for digits, scale in [(4, 1), (9, 2), (18, 3), (28, 4)]),
    Type("DOUBLE", "float", [*FLOATS, "1.7976931348623157e308", "5e-324", "1e15", "1e22"], lambda r: r.gauss(0, 1000)),
    Type("FLOAT", "float", FLOATS, lambda r: round(r.gauss(0, 100), 2)),
    Type("DATE", "date", DATES + FAR, day),
    Type("TIMESTAMP", "stamp", MOMENTS + FAR, moment),
    Type("TIMESTAMPTZ", "instant", MOMENTS, moment),
    Type("TIMESTAMP_NS", "nanos", [*MOMENTS, "2024-02-29 01:02:03.123456789"], moment),
    Type("TIME", "time", ["00:00:00", "12:00:00", "23:59:59.999999", "08:30:02.5"], lambda r: moment(r).time()),
    Type(
        "INTERVAL",
        "span",
        SPANS,
        lambda r: f"{r.randrange(11)} months {r.randrange(30, 60)} days {r.randrange(24, 48)}:07:00",
    ),
    Type("BLOB", "blob", ["a", "", "ab", r"\x00", r"a\x00", r"\xFF\xFE", "twelve bytes!", r"\xC3\xA9"]),
    Type("UUID", "uuid", UUIDS),
    Type("INTEGER[]", "ints", ["[1]", "[]", "[NULL]", "[1, 2]", "[1, NULL]", "[2, 1, 2]"], numbers),
    Type("VARCHAR[]", "texts", ["['a']", "[]", "['']", "['a', NULL]", "['b', 'a', 'b']", "['twelve bytes!', 'a,b']"]),
    Type(
        "STRUCT(n INTEGER, s VARCHAR)",
        "struct",
        [f"{{'n': {n}, 's': {s}}}" for n in ("1", "2", "NULL") for s in ("'a'", "''", "'twelve bytes!'", "NULL")],
    ),
    Type("MAP(VARCHAR, INTEGER)", "map", ["MAP {'a': 1}", "MAP {}", "MAP {'a': NULL, 'b': 2}", "MAP {'b': 2, 'a': 1}"]),
]
BY_KIND = {type_.kind: [other for other in TYPES if other.kind == type_.kind] for type_ in TYPES}
# With repeats, as weights.
KINDS = ["key"] * 8 + ["text"] * 4 + ["int"] * 3 + ["dec", "float", "date", "bool", "money"] + list(BY_KIND)
