-- 40 values of 10 MB that do not compress, times :scale.
create table documents (id int primary key, body bytea);
with noise as (
    select string_agg(sha512(g::text::bytea), '') as bytes from generate_series(1, 163840) g
)
insert into documents select g, int4send(g) || bytes from noise, generate_series(1, 40 * :scale) g;
vacuum analyze;
