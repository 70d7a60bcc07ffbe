//! Tables in each format, and queries over them that pass through every operator. The stress test runs them too.

use std::path::Path;

use evenkeel::{Engine, Result, Rows};

pub const QUERIES: &[&str] = &[
    "select * from facts where v > 3",
    "select id, tags from facts_parquet where k < 5",
    "select count(*), sum(v), max(name) from facts_csv",
    "select count(*), sum(v), max(name) from facts_gzip",
    "select k, tags from facts_json where v = 2",
    "select name, v from facts_arrow where k = 3",
    "select part, sum(v) from facts_folder group by part",
    "select k, count(*), avg(v), min(name) from facts group by k",
    "select count(distinct name), count(distinct v) from facts",
    "select distinct name from facts",
    "select k % 2, v % 2, sum(id) from facts group by rollup (1, 2)",
    "select k % 3, median(v), string_agg(name, ',' order by id) from facts group by 1",
    "select id, name from facts order by name desc, id",
    "select id from facts order by name, id limit 5 offset 2",
    "select id from facts limit 7 offset 20",
    "select id, rank() over (partition by k order by v), lag(name) over (partition by k order by id) from facts",
    "select id, sum(v) over (order by id rows between 3 preceding and 2 following) from facts",
    "select id from facts qualify row_number() over (partition by k order by id desc) = 1",
    "select id, label from facts_parquet join kinds using (k)",
    "select /*+ shuffle_hash(kinds) */ id, label from facts full join kinds using (k)",
    "select /*+ merge(kinds) */ id, label from facts left join kinds using (k)",
    "select count(*), sum(v) from facts join kinds on facts.k < kinds.k",
    "select count(*) from facts, kinds where (facts.k + kinds.k) % 7 = 0",
    "select id, k in (from (select k from kinds)) from facts where name not in (select label from kinds)",
    "select k, (select max(v) from facts where facts.k = kinds.k) from kinds",
    "with sums as materialized (select k, sum(v) s from facts group by k) from sums a join sums b using (s)",
    "with recursive up(n) as (select 1 union select n + 1 from up where n < 3) from up",
    "(select k from facts except select k from kinds) union all select unnest(tags) from facts",
    "select /*+ rebalance(k) */ id from facts",
];

/// Loads `facts` and `kinds`, writes the facts to files in `folder`, and names those.
pub fn prepare(engine: &Engine, folder: &Path, rows: usize) -> Result<()> {
    engine.sql(&format!(
        "create table facts as select range id, if(range % 2 = 0, 3, range % 23) k, range * 7 % 11 v,
             'a name that is not short ' || range % 37 as name, [range, range % 5] tags from range({rows});
         create table kinds as select range + 2 k, 'kind ' || range as label from range(30)"
    ))?;
    for (table, file, options) in [
        ("facts_parquet", "facts.parquet", format!("(row_group_size {})", rows / 2)),
        ("facts_csv", "facts.csv", String::new()),
        ("facts_gzip", "facts.csv.gz", String::new()),
        ("facts_json", "facts.json", String::new()),
        ("facts_arrow", "facts.arrow", String::new()),
        ("facts_folder", "facts", "(format parquet, partition_by (part))".to_owned()),
    ] {
        let path = folder.join(file);
        engine.sql(&format!("copy (select *, k % 2 part from facts) to '{}' {options}", path.display()))?;
        engine.register_path(table, path)?;
    }
    Ok(())
}

/// The rest of a result, a line for each row, sorted.
pub fn answer(rows: &mut Rows) -> Result<Vec<String>> {
    let mut lines = Vec::new();
    while let Some(text) = rows.next_text()? {
        lines.extend(text.rows().map(|row| row.map(|cell| cell.unwrap_or("NULL")).collect::<Vec<_>>().join("|")));
    }
    lines.sort();
    Ok(lines)
}
