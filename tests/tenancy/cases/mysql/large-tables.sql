-- A large table is cut into ranges and indexed after its rows, with the same result.

-- setup
CREATE TABLE digit (d INT); INSERT INTO digit VALUES (0),(1),(2),(3),(4),(5),(6),(7),(8),(9);
CREATE TABLE owner (id INT PRIMARY KEY); INSERT INTO owner SELECT d FROM digit;
CREATE TABLE many (id BIGINT AUTO_INCREMENT PRIMARY KEY, code VARCHAR(12) NOT NULL, owner INT, body MEDIUMTEXT,
  UNIQUE KEY by_code (code), KEY by_start (code(3) DESC), FOREIGN KEY (owner) REFERENCES owner (id) ON DELETE CASCADE);
INSERT INTO many (id, code, owner) SELECT n - 5000, CONCAT('c', n), n % 10 FROM
  (SELECT 2 * (a.d + 10 * b.d + 100 * c.d + 1000 * e.d + 10000 * f.d) + 1 AS n
   FROM digit a, digit b, digit c, digit e, digit f WHERE f.d < 3) numbers;
UPDATE many SET body = REPEAT('ñ', 200000) WHERE id IN (1, 40001);

-- check
DELETE FROM owner WHERE id = 3;
SELECT COUNT(*), MIN(id), SUM(LENGTH(body)) FROM many FORCE INDEX (by_code);

-- expect
-- 24000|-4999|800000
