-- Foreign keys may form cycles or be unvalidated, and a child's rows are not also its parent's.

-- setup
CREATE TABLE team (id int PRIMARY KEY, captain int);
CREATE TABLE player (id int PRIMARY KEY, team int NOT NULL REFERENCES team, mentor int REFERENCES player);
ALTER TABLE team ADD FOREIGN KEY (captain) REFERENCES player;
INSERT INTO team VALUES (1, NULL); INSERT INTO player VALUES (1, 1, 2), (2, 1, 1); UPDATE team SET captain = 2;
CREATE TABLE orphan (team int, n int); INSERT INTO orphan VALUES (99, -1);
ALTER TABLE orphan ADD FOREIGN KEY (team) REFERENCES team NOT VALID, ADD CHECK (n > 0) NOT VALID;
CREATE TABLE vehicle (id int); CREATE TABLE truck (load int) INHERITS (vehicle);
ALTER TABLE vehicle ADD COLUMN colour text;
INSERT INTO vehicle VALUES (1, 'red'); INSERT INTO truck (id, load, colour) VALUES (2, 9, 'blue');

-- check
SELECT tableoid::regclass, id, colour FROM vehicle ORDER BY id;
SELECT load, captain, n FROM truck, team, orphan;

-- expect
-- vehicle|1|red
-- truck|2|blue
-- 9|2|-1
