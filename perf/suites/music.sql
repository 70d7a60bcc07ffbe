-- A streaming service's reports, on tables and queries that the engine was not tuned to: funnels, cohorts, sessions,
-- text search and rankings, over popular and rare tracks.

-- table plays
select i as play_id, pick(i // 3, 1, scaled(900000)) as listener_id,
       (unit(i, 2) * unit(i, 3) * unit(i, 4) * scaled(1200000))::bigint as track_id,
       timestamp '2026-01-01' + to_seconds(i * 15552000 // scaled(12000000) + pick(i, 5, 3600)) as played_at,
       (5 + pick(i, 6, 400))::int as heard, pick(i, 7, 5) = 0 as skipped,
       ['phone', 'phone', 'phone', 'desktop', 'speaker', 'car', 'tv', null][1 + pick(i // 3, 8, 8)] as device,
       case when pick(i, 9, 3) = 0 then 'list-' || pick(i, 10, scaled(150000)) end as playlist,
       (pick(i, 11, 900) / 100000)::decimal(9, 5) as royalty
from range(scaled(12000000)) t(i);

-- table tracks
select i as track_id, pick(i // 11, 12, scaled(60000)) as artist_id,
       ['Blue', 'Late', 'Golden', 'Broken', 'Quiet', 'Electric', 'Lost'][1 + pick(i, 13, 7)] || ' '
         || ['River', 'Night', 'Heart', 'Road', 'Summer', 'Fire', 'Garden', 'Train'][1 + pick(i, 14, 8)] || ' '
         || substr(md5(i::varchar), 1, 6) || ['', '', '', ' (Live)', ' (Remix)'][1 + pick(i, 15, 5)] as title,
       'genre ' || pick(i // 11, 16, 45) as genre, (90 + pick(i, 17, 330))::int as duration,
       date '1965-01-01' + pick(i // 11, 18, 22000)::int as released, 60 + unit(i, 19) * 120 as tempo
from range(scaled(1200000) + 1) t(i);

-- table artists
select i as artist_id, 'Artist ' || substr(md5((i + 7)::varchar), 1, 10) as artist, 'label ' || pick(i, 20, 400) as label
from range(scaled(60000)) t(i);

-- table listeners
select i as listener_id, substr(md5(i::varchar), 1, 9) || '@mail' || pick(i, 21, 300) || '.example' as email,
       'C' || (unit(i, 22) * unit(i, 23) * 120)::int as country, date '2019-01-01' + pick(i, 24, 2500)::int as joined,
       ['free', 'free', 'solo', 'family', 'student'][1 + pick(i, 25, 5)] as tier,
       case when pick(i, 26, 6) > 0 then (1950 + pick(i, 27, 60))::int end as born
from range(scaled(1000000)) t(i);

-- table invoices
select md5(i::varchar) as invoice, pick(i, 28, scaled(1000000)) as listener_id,
       date '2025-01-01' + pick(i, 29, 540)::int as due, (4.99 + pick(i, 30, 4) * 3)::decimal(10, 2) as amount,
       ['paid', 'paid', 'paid', 'paid', 'late', 'refunded'][1 + pick(i, 31, 6)] as status
from range(scaled(5000000)) t(i);

-- query daily_listeners
select cast(played_at as date) as d, count(distinct listener_id) as n from plays group by 1 order by 1;
-- query skip_rate
select device, count(*) as n, avg(case when skipped then 1.0 else 0.0 end) as rate, sum(heard) as s from plays group by device;
-- query chart
select title, count(*) as n from plays p join tracks t on p.track_id = t.track_id
where played_at >= timestamp '2026-05-01 00:00:00' group by title order by n desc, title limit 50;
-- query label_royalties
select label, sum(royalty) as owed from plays p join tracks t on p.track_id = t.track_id
join artists a on t.artist_id = a.artist_id where heard >= 30 group by label order by owed desc, label;
-- query genre_by_country
select country, genre, n from (
  select country, genre, n, row_number() over (partition by country order by n desc, genre) as place from (
    select country, genre, count(*) as n from plays p join tracks t on p.track_id = t.track_id
    join listeners l on p.listener_id = l.listener_id group by country, genre) c) r where place <= 3;
-- query heard_to_the_end
select extract(year from released) as y, count(*) as n from plays p join tracks t on p.track_id = t.track_id
where heard >= duration and tempo > 100 group by 1;
-- query never_played
select genre, count(*) as n from tracks t where not exists (select 1 from plays p where p.track_id = t.track_id) group by genre;
-- query title_search
select count(*) as n, sum(heard) as s from plays
where track_id in (select track_id from tracks where lower(title) like '%golden%(live)');
-- query sessions
select count(*) as n from (
  select played_at, lag(played_at) over (partition by listener_id order by played_at, play_id) as earlier from plays) t
where earlier is null or played_at > earlier + interval '30 minutes';
-- query cohorts
select extract(year from joined) as y, tier, count(*) as n, avg(total) as mean from listeners l
join (select listener_id, sum(heard) as total from plays group by listener_id) p on l.listener_id = p.listener_id group by 1, 2;
-- query plays_per_listener
select n, count(*) as listeners from (select listener_id, count(*) as n from plays where not skipped group by listener_id) t group by n;
-- query playlists
select playlist, count(*) as n, min(played_at) as earliest, max(heard) as longest from plays where playlist is not null
group by playlist having count(*) > 45 order by n desc, playlist;
-- query repeats
select count(*) as n from (select listener_id, track_id from plays group by listener_id, track_id having count(*) > 1) t;
-- query one_listener
select play_id, title, played_at from plays p join tracks t on p.track_id = t.track_id where listener_id = 4242 order by play_id;
-- query car_but_no_tv
select count(*) as n from (select listener_id from plays where device = 'car' except select listener_id from plays where device = 'tv') t;
-- query mail_hosts
select split_part(email, '@', 2) as host, count(*) as n, avg(2026 - born) as age from listeners group by 1;
-- query arrears
select country, count(i.listener_id) as n, sum(amount) as owed from listeners l
left join invoices i on l.listener_id = i.listener_id and status = 'late' group by country;
-- query revenue_to_date
select due, sum(taken) over (order by due) as so_far from (select due, sum(amount) as taken from invoices where status = 'paid' group by due) t;
-- query largest_refunds
select invoice, email, amount from invoices i join listeners l on i.listener_id = l.listener_id
where status = 'refunded' and tier <> 'free' order by amount desc, due desc, invoice limit 200;
-- query faster_than_the_artist
select genre, count(*) as n from tracks t join (select artist_id, avg(tempo) as usual from tracks group by artist_id) a
on t.artist_id = a.artist_id where tempo > usual + 20 group by genre;
