-- Names and bodies that need quoting, or that look like a dump's own lines.

-- setup
CREATE SCHEMA "Odd ""schema"".x";
CREATE TABLE "Odd ""schema"".x"."50% ñ; --" ("select" serial PRIMARY KEY, "a b%s" text UNIQUE, "{x}" int);
INSERT INTO "Odd ""schema"".x"."50% ñ; --" ("a b%s") VALUES (E'\\.\n\t'), ('it''s');
CREATE TABLE "two
lines" ("it's" int PRIMARY KEY, "back\slash" serial); INSERT INTO "two
lines" VALUES (1);
CREATE FUNCTION tricky() RETURNS text LANGUAGE sql AS $f$ SELECT $$
-- Name: x; Type: TABLE; Schema: public; Owner: y
SET search_path = nowhere;
\connect other
$$ $f$;
COMMENT ON FUNCTION tricky IS '
--
SET a = b;';

-- check
SELECT count(*), max("select") FROM "Odd ""schema"".x"."50% ñ; --";
SELECT length(tricky()), length(obj_description('tricky'::regproc));

-- expect
-- 2|2
-- 93|14
