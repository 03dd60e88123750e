from django.core.exceptions import ValidationError
from django.db.models import Model

from tenancy.errors import InvalidInput


def validate(row: Model) -> None:
    """The model's own field rules, for callers that have no form."""
    try:
        row.clean_fields()
    except ValidationError as error:
        problems = (f"{name}: {' '.join(texts)}" for name, texts in error.message_dict.items())
        raise InvalidInput(f"invalid {row._meta.verbose_name}. {' '.join(problems)}") from None
