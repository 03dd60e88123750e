-- 500 tables of 200 rows, each with a key, an index and a foreign key; tables times :scale.
select format($$
    create table t%1$s (id bigserial primary key, parent bigint references t%2$s, name text, at timestamptz);
    create index on t%1$s (name);
    insert into t%1$s (parent, name, at)
    select null, md5(g::text), now() - g * interval '1 hour' from generate_series(1, 200) g
$$, n, greatest(n / 2, 1)) from generate_series(1, 500 * :scale) n \gexec
vacuum analyze;
