//! The shapes of optimised plans, as EXPLAIN shows them.

use evenkeel::Engine;

fn engine() -> Engine {
    let engine = Engine::with_settings([("threads", "2"), ("pin_workers", "false")]).unwrap();
    for table in [
        "sales as select i % 2000 as product, i % 50 as shop, i // 4 as basket, i % 97 as price from range(200000) t(i)",
        "products as select i as product, i % 100 as brand, 'product number ' || i as title from range(2000) t(i)",
        "shops as select i as shop, i % 5 as region from range(50) t(i)",
    ] {
        engine.sql(&format!("create table {table}")).unwrap();
    }
    engine
}

/// A line for each node, parents first.
fn plan(engine: &Engine, query: &str) -> Vec<String> {
    let mut result = engine.sql(&format!("explain {query}")).unwrap();
    let mut lines = Vec::new();
    while let Some(text) = result.next_text().unwrap() {
        lines.extend(text.rows().flatten().flatten().flat_map(str::lines).map(|line| line.trim().to_owned()));
    }
    lines.iter().skip(1).map(|line| line.trim_start_matches("+- ").to_owned()).collect()
}

/// The kinds of the nodes, without projections. Scans go by their table, and joins say which side they build.
fn shape(engine: &Engine, query: &str) -> String {
    let kind = |line: &String| {
        let words: Vec<_> = line.split(' ').collect();
        match words[0] {
            "Project" => None,
            "Scan" => Some(words[1].to_owned()),
            join if join.ends_with("Join") => Some(format!("{join}:{}", words[words.len() - 3])),
            other => Some(other.to_owned()),
        }
    };
    plan(engine, query).iter().filter_map(kind).collect::<Vec<_>>().join(" ")
}

fn line(engine: &Engine, query: &str, start: &str) -> String {
    let lines = plan(engine, query);
    lines.iter().find(|line| line.starts_with(start)).unwrap_or_else(|| panic!("no {start} in {lines:#?}")).clone()
}

#[test]
fn the_order_of_tables_in_the_text_does_not_matter() {
    let engine = engine();
    for tables in ["sales s, products p, shops h", "shops h, products p, sales s", "products p, sales s, shops h"] {
        let query =
            format!("select price, region from {tables} where s.product = p.product and s.shop = h.shop and brand = 7");
        assert_eq!(shape(&engine, &query), "InnerJoin:right InnerJoin:right sales products shops");
    }
}

#[test]
fn sixty_tables_are_joined_without_a_cross_product() {
    let engine = engine();
    let tables: Vec<_> = (0..60).map(|n| format!("shops t{}", n * 7 % 60)).collect();
    for link in ["t{n}.shop = t0.shop", "t{n}.shop = t{m}.region"] {
        let links = (1..60).map(|n| link.replace("{n}", &n.to_string()).replace("{m}", &(n / 3).to_string()));
        let query = format!("select 1 from {} where {}", tables.join(", "), links.collect::<Vec<_>>().join(" and "));
        assert_eq!(shape(&engine, &query).matches("InnerJoin").count(), 59);
    }
}

#[test]
fn each_rewrite_gives_its_shape() {
    let (engine, mut wrong) = (engine(), Vec::new());
    for (query, expected) in [
        (
            "from shops h where region = 1 and not exists (from sales s where s.shop = h.shop and price > region)",
            "AntiJoin:left shops sales",
        ),
        ("from sales where product in (select product from products where brand = 1)", "SemiJoin:right sales products"),
        ("from sales left join shops using (shop) where region = 1", "InnerJoin:right sales shops"),
        (
            "select price from sales s left join shops h on s.shop = h.shop where h.shop is null",
            "AntiJoin:right sales shops",
        ),
        (
            "from shops h where region = 1 and shop < (select avg(price) from sales s where s.shop = h.shop)",
            "InnerJoin:right Aggregate sales shops",
        ),
        ("select /*+ broadcast(sales) */ price from shops join sales using (shop)", "InnerJoin:left sales shops"),
        ("from sales join shops using (shop) where 1 = 0", "Empty"),
        ("select count(*) from (from sales order by price)", "Aggregate sales"),
        ("select shop, count(distinct product), sum(price) from sales group by shop", "Aggregate Aggregate sales"),
        (
            "select title, sum(price) from sales join products using (product) group by title",
            "Aggregate InnerJoin:left Aggregate sales products",
        ),
        ("select sum(price) from sales group by grouping sets (shop, product % 3)", "Aggregate Expand Aggregate sales"),
        (
            "select (select sum(price) from sales where shop = 1), (select max(price) from sales where shop = 2)",
            "With Aggregate sales CrossJoin:right Aggregate Filter Shared Aggregate Filter Shared",
        ),
        (
            "select price from sales s left join products p using (product) join shops h on h.shop = p.brand where region = 1",
            "InnerJoin:right sales InnerJoin:right products shops",
        ),
        (
            "select sum(case when brand = 1 then price end), sum(case when brand = 2 then price else 0 end) from sales join products using (product)",
            "Aggregate InnerJoin:right Aggregate sales products",
        ),
        (
            "from products p where brand = 1 and exists (from sales s where s.product = p.product and shop < brand)
               and not exists (from sales s where s.product = p.product and shop > brand)",
            "With products With SemiJoin:right sales Shared SemiJoin:left AntiJoin:left Shared Shared Shared",
        ),
    ] {
        let found = shape(&engine, query);
        if found != expected {
            wrong.push(format!("{query}: {found}, not {expected}"));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn large_grouping_sets_come_each_from_a_finer_one() {
    let shape = shape(&engine(), "select sum(price) from sales group by rollup (shop, product, basket)");
    assert!(!shape.contains("Expand") && shape.matches("Aggregate").count() == 4, "{shape}");
}

#[test]
fn a_table_that_two_parts_want_for_the_same_few_keys_is_scanned_once() {
    let engine = engine();
    let query = "select sum(price) from sales s, products p where s.product = p.product and brand = 1
        and price < (select avg(price) + 1 from sales t where t.product = p.product)";
    assert_eq!(shape(&engine, query).matches("sales").count(), 1);
    let sum = |optimizer| {
        engine.set("optimizer", optimizer).unwrap();
        engine.sql(query).unwrap().next().unwrap().unwrap()
    };
    assert_eq!(sum("true").column(0), sum("false").column(0));
}

#[test]
fn conditions_and_limits_reach_the_nodes_that_can_use_them() {
    let engine = engine();
    for (query, node, expected) in [
        ("from sales join shops using (shop) where shops.shop < 3", "Scan sales", "where shop < 3"),
        (
            "from sales s, shops h where (s.shop = h.shop and region = 1 and price = 5) or (s.shop = h.shop and region = 2 and price = 6)",
            "Scan sales",
            "where price IN (5, 6)",
        ),
        ("from sales join products using (product) where title::int = 1", "Scan products", "where try(title)"),
        (
            "with t as (select shop, sum(price) p from sales group by 1) from t a, t b where a.shop = 1 and b.shop = 2",
            "Scan sales",
            "[shop, price] where shop IN (1, 2)",
        ),
        ("from sales order by price limit 5 offset 2", "Sort", "top 7"),
        ("from sales qualify rank() over (partition by shop order by price) < 4", "Window", "top 3"),
        ("select sum(price * shop), max(price * shop + 1) from sales", "Aggregate", "sum(common), max(common + 1)"),
    ] {
        let line = line(&engine, query, node);
        assert!(line.contains(expected), "{query}: {line}");
    }
}

#[test]
fn estimates_are_near_the_truth() {
    let engine = engine();
    for (query, rows) in [
        ("from sales where basket between 1000 and 1999", 4000.0),
        ("from products where title like '%7'", 200.0),
        ("from sales join products using (product) where brand < 10", 20_000.0),
        ("select distinct product % 10 from sales", 10.0),
    ] {
        let top = plan(&engine, query).remove(0);
        let estimate: f64 = top.rsplit_once('~').unwrap().1.trim_end_matches(" rows)").parse().unwrap();
        assert!((0.7..1.4).contains(&(estimate / rows)), "{query}: {top}");
    }
}
