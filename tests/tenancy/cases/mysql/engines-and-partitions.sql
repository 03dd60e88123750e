-- Each table keeps its engine, partitions and special indexes. Equal rows without a key all arrive.

-- setup
CREATE TABLE old (id INT AUTO_INCREMENT PRIMARY KEY, body TEXT, FULLTEXT (body)) ENGINE = MyISAM;
INSERT INTO old (body) VALUES ('axolotl'), ('heron'), ('otter'), ('gone'); DELETE FROM old WHERE id = 4;
CREATE TABLE twin (n INT) ENGINE = MyISAM; INSERT INTO twin VALUES (1), (1), (NULL);
CREATE TABLE merged (n INT) ENGINE = MRG_MyISAM UNION = (twin);
CREATE TABLE cache (n INT) ENGINE = MEMORY; INSERT INTO cache VALUES (5);
CREATE TABLE sale (id INT, y INT, PRIMARY KEY (id, y)) PARTITION BY RANGE (y) SUBPARTITION BY HASH (id) SUBPARTITIONS 2
  (PARTITION early VALUES LESS THAN (2020), PARTITION late VALUES LESS THAN MAXVALUE);
INSERT INTO sale VALUES (1, 2019), (2, 2021), (3, 2022);

-- check
INSERT INTO old (body) VALUES ('new');
SELECT MAX(id), (SELECT id FROM old WHERE MATCH (body) AGAINST ('axolotl')) FROM old;
SELECT (SELECT COUNT(*) FROM merged), (SELECT n FROM cache), COUNT(*) FROM sale PARTITION (late);

-- expect
-- 5|1
-- 3|5|2
