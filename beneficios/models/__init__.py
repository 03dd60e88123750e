from beneficios.models.decisions import Decision
from beneficios.models.editors import Assignment
from beneficios.models.ledger import AuditLoss, AuditSource, PendingBatch, Traffic
from beneficios.models.programs import Program, ResolverKey, Revision, Scan, TenantBenefits
from beneficios.models.records import Benefit, Branch, CustomerType

__all__ = [
    "Assignment",
    "AuditLoss",
    "AuditSource",
    "Benefit",
    "Branch",
    "CustomerType",
    "Decision",
    "PendingBatch",
    "Program",
    "ResolverKey",
    "Revision",
    "Scan",
    "TenantBenefits",
    "Traffic",
]
