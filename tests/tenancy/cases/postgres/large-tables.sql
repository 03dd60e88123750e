-- Tables past the sizes at which the copy freezes rows, and builds and validates side by side.

-- setup
CREATE EXTENSION btree_gist;
CREATE TABLE parent (id int PRIMARY KEY WITH (fillfactor = 70), code text, slot int4range,
                     UNIQUE (code) INCLUDE (id) DEFERRABLE, EXCLUDE USING gist (id WITH =, slot WITH &&) WHERE (id < 9));
CREATE TABLE child (id int, parent int REFERENCES parent ON DELETE CASCADE, body text, CONSTRAINT "its (key)" PRIMARY KEY (id));
INSERT INTO parent SELECT g, md5(g::text), int4range(g, g + 1) FROM generate_series(1, 20000) g;
INSERT INTO child SELECT g, g, md5(g::text) FROM generate_series(1, 20000) g;
CREATE INDEX ON child (parent); COMMENT ON CONSTRAINT "its (key)" ON child IS 'kept';
ALTER TABLE child CLUSTER ON "its (key)";
CREATE TABLE wide AS SELECT g AS a, g AS b FROM generate_series(1, 60000) g; ALTER TABLE wide ALTER b SET NOT NULL;
CREATE INDEX by_a ON wide (a); CREATE UNIQUE INDEX by_b ON wide (b);
ALTER TABLE wide CLUSTER ON by_a, REPLICA IDENTITY USING INDEX by_b;
UPDATE child SET body = repeat(body, 100000) WHERE id = 1;

-- check
SELECT count(*), max(length(body)) FROM child; SELECT bool_and(convalidated) FROM pg_constraint;

-- expect
-- 20000|3200000
-- t
