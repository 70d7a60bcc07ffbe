//! What SQL files cannot show: the statements that the session is handed, hints, and the limits.

use super::limits::{MAX_DEPTH, MAX_STATEMENT_BYTES};
use super::{Statement, bind, parse};
use crate::error::Result;
use crate::expr::Expr;
use crate::plan::{JoinHint, Plan, Planner, RepartitionKind, Side};
use crate::runtime::Context;
use crate::storage::Catalog;

fn bind_with(sql: &str, parameters: &[Expr]) -> Result<Statement> {
    bind(&parse(sql)?[0], &Catalog::default(), parameters, &Planner::new(Context::for_test()))
}

fn query(sql: &str) -> super::statement::Query {
    match bind_with(sql, &[]) {
        Ok(Statement::Query(query)) => query,
        other => panic!("{other:?}"),
    }
}

fn fault(sql: &str) -> String {
    bind_with(sql, &[]).map(drop).unwrap_err().to_string()
}

fn chain(count: usize, link: &str, item: impl Fn(usize) -> String) -> String {
    (0..count).map(item).collect::<Vec<_>>().join(link)
}

fn nest(depth: usize, before: &str, core: &str, after: &str) -> String {
    before.repeat(depth) + core + &after.repeat(depth)
}

#[test]
fn a_text_holds_any_number_of_statements() {
    let parsed = parse("\u{feff}; select ';' ;\n-- nothing\n; select 2").unwrap();
    assert_eq!(parsed.iter().map(|statement| statement.text()).collect::<Vec<_>>(), ["select ';'", "select 2"]);
}

#[test]
fn results_are_named() {
    let names =
        query("select ID, t.id, id as Other, COUNT(*), Sum(id), id + 1, 'a' from range(3) t(Id) group by 1").names;
    assert_eq!(names, ["Id", "Id", "Other", "count_star()", "sum(id)", "(id + 1)", "'a'"]);
}

#[test]
fn an_error_points_at_its_place() {
    assert_eq!(
        fault("select 1,\n  upper(rnge)\nfrom range(3)"),
        "there is no column \"rnge\"; did you mean \"range\"?\n  at line 2, column 9:\n    upper(rnge)\n          ^"
    );
}

#[test]
fn settings_are_taken_as_written() {
    for (sql, expected) in [
        ("SET spark.sql.adaptive.enabled=false", ("spark.sql.adaptive.enabled", "false")),
        ("set memory_limit = 1.5GiB -- enough", ("memory_limit", "1.5GiB")),
        ("set threshold to -1", ("threshold", "-1")),
        ("set temp_dir = '/it''s here'", ("temp_dir", "/it's here")),
        ("set time zone 'Europe/Oslo'", ("timezone", "Europe/Oslo")),
    ] {
        let Ok(Statement::Set { name, value }) = bind_with(sql, &[]) else { panic!("{sql}") };
        assert_eq!((name.as_str(), value.as_str()), expected);
    }
}

#[test]
fn copy_passes_its_options_on() {
    let sql = "copy (select 1 as a) to 'out' (FORMAT csv, header, delimiter ',', partition_by (a, \"B\"), size 16MB)";
    let Ok(Statement::Copy { options, .. }) = bind_with(sql, &[]) else { panic!("{sql}") };
    let options: Vec<_> = options.iter().map(|(name, words)| format!("{name}={}", words.join("+"))).collect();
    assert_eq!(options, ["format=csv", "header=", "delimiter=,", "partition_by=a+B", "size=16MB"]);
}

#[test]
fn parameters_are_counted_in_the_order_of_the_text() {
    let values = [super::binder::bigint(7), super::binder::text("seven")];
    for (sql, expected) in [("select ? from range(9) where ? <> ''", &values[0]), ("select $2, $1, $2", &values[1])] {
        let Ok(Statement::Query(query)) = bind_with(sql, &values) else { panic!("{sql}") };
        assert_eq!(query.plan.exprs()[0], expected);
    }
    assert!(fault("select $name").contains("a parameter is written"));
}

#[test]
fn hints_reach_the_plan() {
    let hinted = |hints: &str, join: &str| {
        let plan = query(&format!("select /*+ {hints} */ * from range(1) a(k) {join} range(1) b(k) using (k)")).plan;
        let mut found = (None, None);
        plan.walk(&mut |node| match &**node {
            Plan::Join(join) => found.0 = join.hint,
            Plan::Repartition { kind, keys, partitions, .. } => found.1 = Some((*kind, keys.len(), *partitions)),
            _ => {}
        });
        found
    };
    assert_eq!(hinted("broadcast(A)", "join").0, Some(JoinHint::Broadcast(Side::Left)));
    assert_eq!(hinted("MAPJOIN(a)", "right join").0, Some(JoinHint::Broadcast(Side::Right)));
    assert_eq!(hinted("SHUFFLE_HASH(b), MERGE(a)", "join").0, Some(JoinHint::Merge));
    assert_eq!(hinted("REPARTITION(7, a.k) COALESCE(2)", "join").1, Some((RepartitionKind::Repartition, 1, Some(7))));
    assert_eq!(hinted("BROADCAST(c), SKEW(a), COALESCE(0)", "join"), (None, None));
}

#[test]
fn long_chains_are_flat() {
    const LONG: usize = 20_000;
    let terms = query(&format!("from range(1) t(i) select {} as hit", chain(LONG, " or ", |n| format!("i > {n}"))));
    assert_eq!(terms.plan.exprs()[0].args.len(), LONG);
    assert_eq!(query(&chain(LONG, " union all ", |n| format!("select {n}"))).plan.inputs().len(), LONG);
}

#[test]
fn deep_nesting_is_bound_or_refused() {
    let shapes: [fn(usize) -> String; 7] = [
        |depth| format!("select {}", nest(depth, "(", "1", ")")),
        |depth| format!("select {}", nest(depth, "- ", "1", "")),
        |depth| format!("from range(1) t(i) select i{}", " + i".repeat(depth)),
        |depth| format!("select {}", nest(depth, "case when true then ", "1", " end")),
        |depth| nest(depth, "select * from (", "select 1", ")"),
        |depth| chain(depth, " except ", |n| format!("select {n}")),
        |depth| format!("select null::int{}", "[]".repeat(depth)),
    ];
    for shape in shapes {
        assert_eq!(query(&shape(MAX_DEPTH / 5)).names.len(), 1);
        assert!(fault(&shape(MAX_DEPTH * 10)).contains("deep"), "{}", shape(3));
    }
}

#[test]
fn a_statement_has_a_greatest_length() {
    assert!(fault(&format!("select '{}'", "x".repeat(MAX_STATEMENT_BYTES))).contains("longer than the limit"));
}

#[test]
fn aliases_cannot_multiply_without_bound() {
    let doubled = chain(60, ", ", |n| format!("a{n} + a{n} as a{}", n + 1));
    assert!(fault(&format!("select {doubled} from range(1) t(a0)")).contains("written out in full"));
}
