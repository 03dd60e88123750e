-- Triggers arrive without having fired, and functions that an index or a check runs still resolve.

-- setup
CREATE TABLE entry (id int PRIMARY KEY, word text); CREATE TABLE trail (id int);
CREATE FUNCTION inner_part(text) RETURNS text IMMUTABLE LANGUAGE sql AS 'SELECT lower($1)';
CREATE FUNCTION outer_part(text) RETURNS text IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN public.inner_part($1); END';
CREATE FUNCTION is_fine(text) RETURNS bool IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN inner_part($1) <> ''''; END';
CREATE INDEX ON entry (outer_part(word)) WHERE id > 0; ALTER TABLE entry ADD CHECK (is_fine(word));
CREATE FUNCTION leave_trail() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO trail VALUES (NEW.id); RETURN NEW; END';
CREATE TRIGGER leaves_trail AFTER INSERT ON entry FOR EACH ROW EXECUTE FUNCTION leave_trail();
ALTER TABLE entry ENABLE ALWAYS TRIGGER leaves_trail;
INSERT INTO entry VALUES (1, 'A'), (2, 'b');
CREATE VIEW grouped AS SELECT id, word FROM entry GROUP BY id;
CREATE MATERIALIZED VIEW totals AS SELECT count(*) AS n FROM grouped; CREATE UNIQUE INDEX ON totals (n);
CREATE MATERIALIZED VIEW unfilled AS SELECT 1 AS n WITH NO DATA;
CREATE RULE keep AS ON DELETE TO trail DO INSTEAD NOTHING;
CREATE PROCEDURE idle() LANGUAGE sql AS 'SELECT 1';
CREATE AGGREGATE joined(text) (SFUNC = textcat, STYPE = text);
CREATE STATISTICS together ON id, word FROM entry;
ALTER TABLE entry CLUSTER ON entry_pkey, REPLICA IDENTITY USING INDEX entry_pkey;
CREATE FUNCTION on_ddl() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO public.trail VALUES (0); END';
CREATE EVENT TRIGGER watching ON ddl_command_end EXECUTE FUNCTION on_ddl();

-- check
SELECT (SELECT count(*) FROM trail), (SELECT n FROM totals), joined(word ORDER BY id) FROM grouped;
INSERT INTO entry VALUES (3, 'c'); SELECT count(*) FROM trail;

-- expect
-- 2|2|Ab
-- 3
