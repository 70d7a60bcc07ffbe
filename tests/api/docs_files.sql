copy trips to 'trips.parquet';
copy trips to 'logs/2025-01/first.jsonl.gz';
copy (select 2024 + range % 2 as year, range as amount from range(4)) to 'warehouse/sales' (format parquet, partition_by (year));
copy (select '01234' as zip, 1 as n) to 'a.txt' (format csv, delimiter ';');
copy (select '05678' as zip, 2 as n) to 'b.txt' (format csv, delimiter ';');
copy (select range % 2 as shop_id, range as amount from range(4)) to 'sales.parquet';
copy (select range as shop_id, 'shop ' || range as name, 'north' as region from range(2)) to 'shops.parquet';
