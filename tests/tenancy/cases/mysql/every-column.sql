-- Invisible columns arrive, generated ones are computed again, and no default or ON UPDATE applies.

-- setup
CREATE TABLE wide (
  id INT PRIMARY KEY, hidden INT DEFAULT 7 INVISIBLE, twice INT AS (id * 2) STORED, next INT AS (id + 1) VIRTUAL,
  seen TIMESTAMP NULL DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP, n INT(5) UNSIGNED ZEROFILL,
  big BIGINT UNSIGNED, exact DECIMAL(65,30), span TIME(6), y YEAR, doc JSON, CONSTRAINT positive CHECK (id > 0));
INSERT INTO wide (id, hidden, seen, n, big, exact, span, y, doc) VALUES
  (1, 42, NULL, 10, 18446744073709551615, -0.000000000000000000000000000001, '-838:59:58.999999', 0, '{"a": [1, "ñ\\n"]}'),
  (2, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL), (3, 0, NULL, 0, 0, 0, 0, 2155, 'null');

-- check
SELECT hidden, twice, next, seen, n, big, exact, span, y + 0, doc, doc IS NULL FROM wide ORDER BY id;

-- expect
-- 42|2|2|NULL|00010|18446744073709551615|-0.000000000000000000000000000001|-838:59:58.999999|0|{"a": [1, "ñ\n"]}|0
-- NULL|4|3|NULL|NULL|NULL|NULL|NULL|NULL|NULL|1
-- 0|6|4|NULL|00000|0|0.000000000000000000000000000000|00:00:00.000000|2155|null|0
