-- Values at the edges of their types arrive bit for bit, whatever the database's display settings.

-- setup
CREATE TYPE pair AS (a int, b text); CREATE TYPE span AS RANGE (subtype = float8);
CREATE TABLE plain (f float8, r real, n numeric, t timestamptz, i interval, j json, b bytea, m money,
                    p point, v varbit, a int[], c char(4), ip inet, ts tsvector, rg int4range);
INSERT INTO plain VALUES
  ('-0', 'NaN', 1.00, 'infinity', '-1 mon 2 days', '{"a": 1,  "a": 2}', '\x00', 1.5, '(0.1,0.2)', '101',
   '[3:4]={1,NULL}', 'a', '::1/64', 'a:1 b', 'empty'),
  (0.1::float8 + 0.2, 1e-38, 'NaN', '0001-01-01 BC', '0', 'null', '', NULL, NULL, '', '{}', '', NULL, '', '[1,)');
CREATE TABLE printed (f float8, p pair, s span, x xml, q tsquery, k regclass);
INSERT INTO printed VALUES (0.1::float8 + 0.2, (1, 'a,"b'), '[0.1,0.3)', 'text <b/>', 'a & !b', 'plain');
DO $$ BEGIN
  EXECUTE format('ALTER DATABASE %I SET extra_float_digits = -5', current_database());
  EXECUTE format('ALTER DATABASE %I SET DateStyle = %L', current_database(), 'SQL, DMY');
  EXECUTE format('ALTER DATABASE %I SET statement_timeout = 60000', current_database());
  EXECUTE format('ALTER DATABASE %I SET default_transaction_read_only = on', current_database());
END $$;

-- check
SET extra_float_digits = 1;
SELECT f, n, j, a FROM plain ORDER BY 1; SELECT f, p, k FROM printed;

-- expect
-- -0|1.00|{"a": 1,  "a": 2}|[3:4]={1,NULL}
-- 0.30000000000000004|NaN|null|{}
-- 0.30000000000000004|(1,"a,""b")|plain
