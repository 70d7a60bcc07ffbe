-- Skew in keys that are not one integer. Each query runs on the same rows under three distributions: even, with 70% of
-- the rows on one key, and with 75% on five. Each key is there both as a text and as a pair of columns.

-- shape even
pick(i, 1, scaled(2000000));
-- shape hot
case when unit(i, 2) < 0.7 then 7 else pick(i, 1, scaled(2000000)) end;
-- shape several
case when unit(i, 2) < 0.75 then pick(i, 3, 5) * 1001 else pick(i, 1, scaled(2000000)) end;

-- table accounts
select 'account-' || substr(md5(i::varchar), 1, 14) as name, i % 97 as region, scatter(i // 97) as branch, pick(i, 4, 30) as tier
from range(scaled(2000000)) t(i) where i % 11 <> 3;

-- table payments_{shape}
select id, 'account-' || substr(md5(k::varchar), 1, 14) as name, k % 97 as region, scatter(k // 97) as branch, cents
from (select i as id, {key} as k, pick(i, 5, 100000) as cents from range(scaled(8000000)) t(i));

-- query text_join/{shape}
select tier, count(*) as n, sum(cents % (tier + 1)) as s from payments_{shape} p full join accounts a on p.name = a.name group by tier;
-- query pair_join/{shape}
select tier, count(*) as n, sum(cents % (tier + 1)) as s from accounts a left join payments_{shape} p on p.region = a.region and p.branch = a.branch group by tier;
-- query text_distinct/{shape}
select count(*) as n, sum(d) as s from (select name, count(distinct id) as d from payments_{shape} group by name) t;
-- query pair_median/{shape}
select count(*) as n, sum(m) as s from (select region, branch, median(cast(cents as double precision)) as m from payments_{shape} group by region, branch) t;
-- query text_running/{shape}
select sum(r % 1000) as s from (select sum(cents) over (partition by name order by id) as r from payments_{shape}) t;
