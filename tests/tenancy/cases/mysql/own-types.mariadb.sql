-- MariaDB's own types, and sequences that are cached, count down or feed a default.

-- setup
CREATE SEQUENCE countdown INCREMENT -1 NOCACHE; DO NEXTVAL(countdown);
CREATE SEQUENCE cached;
CREATE TABLE host (id INT PRIMARY KEY DEFAULT NEXTVAL(cached), u UUID, a INET6, b INET4, z BLOB COMPRESSED) ENGINE = Aria;
INSERT INTO host (u, a, b, z) VALUES ('123e4567-e89b-12d3-a456-426655440000', '::1', '39.92.0.1', REPEAT('z', 999));
CREATE TABLE dated (n INT, s TIMESTAMP(6) AS ROW START, e TIMESTAMP(6) AS ROW END, PERIOD FOR SYSTEM_TIME (s, e)) WITH SYSTEM VERSIONING;
INSERT INTO dated (n) VALUES (1); DO SLEEP(0.01); DELETE FROM dated;

-- check
SELECT u, a, b, LENGTH(z), NEXTVAL(countdown), NEXTVAL(cached) > id FROM host;
SELECT n FROM dated FOR SYSTEM_TIME ALL;

-- expect
-- 123e4567-e89b-12d3-a456-426655440000|::1|39.92.0.1|999|-2|1
-- 1
