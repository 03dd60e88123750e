-- Partitions of partitions, keys between partitioned tables, and a hash that differs per server.

-- setup
CREATE TABLE event (id int, yr int, PRIMARY KEY (id, yr)) PARTITION BY RANGE (yr);
CREATE TABLE event_old PARTITION OF event FOR VALUES FROM (0) TO (2000) PARTITION BY HASH (id);
CREATE TABLE event_old_0 PARTITION OF event_old FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE event_old_1 PARTITION OF event_old FOR VALUES WITH (MODULUS 2, REMAINDER 1);
CREATE TABLE event_new (yr int NOT NULL, id int NOT NULL);
ALTER TABLE event ATTACH PARTITION event_new DEFAULT; CREATE INDEX ON event (yr);
CREATE TABLE remark (id int, yr int, FOREIGN KEY (id, yr) REFERENCES event) PARTITION BY LIST (yr);
CREATE TABLE remark_all PARTITION OF remark DEFAULT;
INSERT INTO event SELECT g, 1990 + g FROM generate_series(1, 20) g; INSERT INTO remark VALUES (1, 1991);
CREATE TYPE suit AS ENUM ('a', 'b', 'c', 'd', 'e', 'f');
CREATE TABLE card (suit suit) PARTITION BY HASH (suit);
CREATE TABLE card_0 PARTITION OF card FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE card_1 PARTITION OF card FOR VALUES WITH (MODULUS 2, REMAINDER 1);
INSERT INTO card SELECT unnest(enum_range(NULL::suit));

-- check
SELECT count(*), sum(id), (SELECT count(*) FROM remark) FROM event;
SELECT count(*) FROM card WHERE suit IN ('a', 'b', 'c');

-- expect
-- 20|210|1
-- 3
