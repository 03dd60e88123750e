-- Each program keeps the SQL mode that it was written under, triggers keep their order, a view may
-- read a later one, and an event that was off stays off.

-- setup
CREATE TABLE note (body VARCHAR(20));
CREATE TRIGGER z_second BEFORE INSERT ON note FOR EACH ROW SET NEW.body = CONCAT(NEW.body, '2');
CREATE TRIGGER zz_first BEFORE INSERT ON note FOR EACH ROW PRECEDES z_second SET NEW.body = CONCAT(NEW.body, '1');
SET sql_mode = 'ANSI_QUOTES,PIPES_AS_CONCAT,NO_BACKSLASH_ESCAPES';
CREATE FUNCTION "path"(x TEXT) RETURNS TEXT DETERMINISTIC RETURN x || '\';
SET sql_mode = DEFAULT;
CREATE VIEW z_inner AS SELECT `path`(body) AS body FROM note;
CREATE SQL SECURITY INVOKER VIEW a_outer AS SELECT body FROM z_inner;
DELIMITER //
CREATE PROCEDURE jot(IN x TEXT) BEGIN /* kept; as written */ INSERT INTO note VALUES (x); END //
DELIMITER ;
CREATE EVENT asleep ON SCHEDULE EVERY 1 HOUR DISABLE DO DELETE FROM note;
CREATE EVENT once ON SCHEDULE AT CURRENT_TIMESTAMP + INTERVAL 1 YEAR DO DELETE FROM note;

-- check
CALL jot('x'); SELECT body FROM a_outer;
SELECT event_name, status FROM information_schema.events WHERE event_schema = DATABASE() ORDER BY 1;

-- expect
-- x12\
-- asleep|DISABLED
-- once|ENABLED
