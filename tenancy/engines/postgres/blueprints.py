"""One pg_dump, and one comparison of schemas, for all of a drain's tenants that are alike."""

import re
from dataclasses import dataclass, field, replace

from tenancy.engines.postgres.connection import ident
from tenancy.engines.postgres.dump import NAME, Dump, Entry

# As in the dump's own tokens, quoted text is matched only to be skipped.
ROLE = re.compile(
    rf"""'[^']*' | (?P<dollar>\$\w*\$) .*? (?P=dollar)
         | (?:\b(?P<lead>(?:OWNER\ TO|ROLE|TO|FROM)\ ))? (?P<name>{NAME})""",
    re.VERBOSE | re.DOTALL,
)


@dataclass
class Blueprint:
    """The DDL of every database that has one fingerprint."""

    dump: Dump
    # The names in it.
    staging: str
    owner: str
    # The fingerprints of copies whose schema was compared in full with such a database's.
    proven: set[bytes] = field(default_factory=set)

    def adapted(self, staging: str, owner: str) -> Dump:
        before, after = ident(self.owner), ident(owner)

        def rewrite(sql: str, is_grant: bool = False) -> str:
            def role(found: re.Match[str]) -> str:
                # Elsewhere, a table or a policy's role may follow TO or FROM.
                is_role = found["lead"] in ("OWNER TO ", "ROLE ") or (is_grant and found["lead"])
                return found["lead"] + after if is_role and found["name"] == before else found[0]

            # The staging name holds a job's random token, so it is in none of the tenant's text.
            return (ROLE.sub(role, sql) if before in sql else sql).replace(self.staging, staging)

        def each(entries: list[Entry]) -> list[Entry]:
            return [replace(one, sql=rewrite(one.sql, "ACL" in one.kind)) for one in entries]

        dump = self.dump
        return Dump(
            dump.create_options,
            rewrite(dump.ownership),
            *map(each, (dump.properties, dump.before_data, dump.after_data)),
        )
