-- Grants on every kind of object keep their grantor, and what was revoked stays revoked.

-- setup
CREATE ROLE hz_owner; CREATE ROLE hz_clerk; CREATE ROLE hz_intern;
CREATE SCHEMA books AUTHORIZATION hz_owner; GRANT USAGE ON SCHEMA books TO hz_clerk;
SET ROLE hz_owner;
CREATE TABLE books.ledger (id serial, secret text); GRANT SELECT ON books.ledger TO hz_clerk WITH GRANT OPTION;
GRANT UPDATE (id) ON books.ledger TO hz_intern; REVOKE DELETE ON books.ledger FROM hz_owner;
CREATE FUNCTION books.close() RETURNS int LANGUAGE sql AS 'SELECT 1'; REVOKE ALL ON FUNCTION books.close FROM PUBLIC;
ALTER DEFAULT PRIVILEGES IN SCHEMA books GRANT SELECT ON TABLES TO hz_intern;
SET ROLE hz_clerk; GRANT SELECT ON books.ledger TO hz_intern; RESET ROLE;
REVOKE ALL ON SCHEMA public FROM PUBLIC;
SELECT lo_from_bytea(880002, decode(repeat('ab', 5000000), 'hex')); GRANT SELECT ON LARGE OBJECT 880002 TO hz_clerk;
COMMENT ON LARGE OBJECT 880002 IS 'it''s big'; SELECT lo_create(880003);

-- check
SELECT grantor::regrole FROM pg_class, aclexplode(relacl) WHERE relname = 'ledger' AND grantee = 'hz_intern'::regrole;
SELECT has_function_privilege('hz_intern', 'books.close()', 'EXECUTE'), length(lo_get(880002)), length(lo_get(880003));

-- expect
-- hz_clerk
-- f|5000000|0
