"""The parts that need no peer: `python3 -m unittest discover -s perf/comparison -t perf`."""

import unittest
from datetime import date
from decimal import Decimal
from xml.etree import ElementTree

from . import chart
from .answers import LENIENT, STRICT, Answer, Tolerance, agrees, parse_csv
from .results import Comparison, Result
from .workloads import SUITES, blocks

TRUTH = Answer(
    [(1, Decimal("2.50"), 0.3, date(2020, 2, 29), ""), (2, Decimal("7.00"), 5.0, None, 'a,"b"')],
    ["n", "price", "share", "day", "note"],
)
FIRST, SECOND = '1,2.5,0.30000000000000004,2020-02-29,""\n', '2,7.00,5.0,,"a,""b"""\n'


def passes(text: str, sql: str = "", tolerance: Tolerance = STRICT) -> bool:
    return agrees(Answer(parse_csv(text), []), TRUTH, sql, tolerance)


class Answers(unittest.TestCase):
    def test_order_counts_only_where_it_is_asked_for(self) -> None:
        self.assertTrue(passes(FIRST + SECOND, "select * from t order by n"))
        self.assertTrue(passes(SECOND + FIRST, "select * from (from t order by n)"))
        self.assertFalse(passes(SECOND + FIRST, "select * from t order by n"))

    def test_a_wrong_cell_or_row_is_found(self) -> None:
        for right, wrong in [
            ("1,", "3,"),
            ("2.5", "2.501"),
            ("0.300", "0.301"),
            ("29", "28"),
            ('""', ""),
            ("1,", "x,"),
        ]:
            self.assertFalse(passes(FIRST.replace(right, wrong, 1) + SECOND), wrong)
        self.assertFalse(passes(FIRST) or passes(FIRST + FIRST))

    def test_peers_may_round_fractions_but_not_miscount(self) -> None:
        self.assertTrue(passes(FIRST.replace("2.5", "2.501") + SECOND, tolerance=LENIENT))
        self.assertFalse(passes(FIRST.replace("1,", "1.001,", 1) + SECOND, tolerance=LENIENT))

    def test_rows_that_tie_at_a_limit_may_differ(self) -> None:
        truth, ours = Answer([(1, "a"), (2, "b"), (2, "c")], ["n", "t"]), Answer([(1, "a"), (2, "b"), (2, "d")], [])
        self.assertTrue(agrees(ours, truth, "from t order by n limit 3", STRICT))
        self.assertFalse(agrees(ours, truth, "from t order by n", STRICT))


class Reports(unittest.TestCase):
    def test_a_failed_query_counts_for_neither_engine_and_names_stay_text(self) -> None:
        ours = {"<b>": Result([1.0, 9.0, 1.0]), "q2": Result([100.0])}
        results = {"evenkeel": ours, "Polars": {"<b>": Result([3.0]), "q2": Result([1.0], fault="answer differs")}}
        comparison = Comparison("a & b", "", "", "", {}, dict.fromkeys(ours, ""), results)
        self.assertIn(["geometric mean of 1", "1.0000", "3.0000"], comparison.table())
        texts = set(ElementTree.fromstring(chart.svg(comparison)).itertext())
        self.assertLessEqual({"a & b", "<b>", "3.00x on 1 of 2 queries"}, texts)

    def test_a_suite_repeats_its_blocks_for_each_shape(self) -> None:
        text = (SUITES / "keys.sql").read_text()
        tables = blocks(text, "table")
        self.assertEqual([it[0] for it in tables], ["accounts", "payments_even", "payments_hot", "payments_several"])
        self.assertFalse(any("{" in sql for _, _, sql in tables + blocks(text, "query")))
