-- A name is only ever a name.

-- setup
CREATE TABLE `a``b; DROP 'x' %s ñ` (`select` INT PRIMARY KEY, `c,``d\` TEXT COMMENT 'it''s \\ here', `two
lines` INT);
INSERT INTO `a``b; DROP 'x' %s ñ` VALUES (1, '),(', 2);
CREATE TABLE Twin (n INT); CREATE TABLE twin (n INT); INSERT INTO Twin VALUES (1); INSERT INTO twin VALUES (2), (3);
CREATE VIEW `v``1` AS SELECT `c,``d\` AS `x y` FROM `a``b; DROP 'x' %s ñ`;

-- check
SELECT `x y`, (SELECT SUM(n) FROM Twin), (SELECT SUM(n) FROM twin) FROM `v``1`;

-- expect
-- ),(|1|5
