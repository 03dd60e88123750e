-- One table of 4 million rows, times :scale.
create table readings (
    id bigserial, device int not null, at timestamptz not null, value float8, label text
);
insert into readings (device, at, value, label)
select g % 5000, now() - g * interval '1 sec', g / 7.0, md5(g::text)
from generate_series(1, 4000000 * :scale) g;
alter table readings add primary key (id);
create index on readings (device, at);
vacuum analyze;
