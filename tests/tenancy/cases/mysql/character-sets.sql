-- No string is converted on its way, whether or not Unicode could carry it there and back.

-- setup
CREATE TABLE words (
  id INT PRIMARY KEY, l VARCHAR(9) CHARSET latin1, j VARCHAR(9) CHARSET cp932, g CHAR(9) CHARSET gbk,
  w VARCHAR(9) CHARSET utf16, u CHAR(3) CHARSET utf32, e TEXT CHARSET utf8mb4, b VARBINARY(9) DEFAULT X'41',
  k ENUM('', 'ñ', '2', '1') CHARSET latin1, s SET('a', 'ü') CHARSET latin1);
INSERT INTO words VALUES
  (1, X'81C3B1', X'835CED40', X'D55C', X'0027005C0000', X'0001F600', '😀\\''\0\Z', X'001A5C27FF', 3, 3),
  (2, 'NULL', '', NULL, '', NULL, ' ', '', 1, 0);
SET sql_mode = ''; INSERT INTO words (id, k) VALUES (3, 'no such label');

-- check
SELECT HEX(l), HEX(j), HEX(g), HEX(w), HEX(u), HEX(e), HEX(b), k + 0, s + 0 FROM words ORDER BY id;

-- expect
-- 81C3B1|835CED40|D55C|0027005C0000|0001F600|F09F98805C27001A|001A5C27FF|3|3
-- 4E554C4C||NULL||NULL|20||1|0
-- NULL|NULL|NULL|NULL|NULL|NULL|41|0|NULL
