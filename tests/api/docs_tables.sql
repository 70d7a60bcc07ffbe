create view trips as
select range % 3 as zone, range * 10 as fare, range % 2 as driver, range % 2 as day,
       timestamp '2025-01-01' + to_hours(range) as started
from range(12);
create view drivers as select range as driver, 'driver ' || range as name from range(2);
create view users as select range as user_id, range % 2 as segment from range(4);
create view events as select range % 4 as user_id from range(12);
