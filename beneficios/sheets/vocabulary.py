"""The words of a sheet, in English and Spanish. Case, accents and punctuation do not count."""

import re
import unicodedata
from functools import lru_cache

from beneficios.rules.records import SECTIONS


@lru_cache(maxsize=4096)
def word(text: str) -> str:
    """ "Código " and "codigo" are one word, and so are "Min. amount" and "min_amount"."""
    letters = "".join(
        c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c)
    )
    return re.sub(r"[\W_]+", "", letters.casefold()) or letters.strip()


def _meanings(spellings: dict[str, str]) -> dict[str, str]:
    return {
        word(spelling): meaning
        for meaning, others in spellings.items()
        for spelling in (meaning, *filter(None, others.split(",")))
    }


COLUMNS = _meanings(
    {name: "" for kind in SECTIONS.values() for name in kind.__struct_fields__}
    | {
        "code": "código",
        "name": "nombre",
        "timezone": "zona horaria",
        "kind": "tipo",
        "currency": "moneda",
        "percent": "porcentaje,%",
        "fixed_amount": "monto fijo,importe fijo",
        "installments": "cuotas",
        "cap_per_payment": "tope por pago,tope por compra",
        "period_cap": "tope por período,tope del período",
        "max_uses": "usos máximos,máximo de usos",
        "period": "período",
        "limit_enforced_elsewhere": "límite externo",
        "needs_eligible_amount": "requiere monto elegible",
        "min_amount": "monto mínimo,importe mínimo",
        "max_amount": "monto máximo,importe máximo",
        "valid_from": "desde,válido desde,vigencia desde",
        "valid_until": "hasta,válido hasta,vigencia hasta",
        "weekdays": "días",
        "excluded_dates": "fechas excluidas",
        "from_time": "hora desde",
        "until_time": "hora hasta",
        "branches": "sucursales",
        "excluded_branches": "sucursales excluidas",
        "customer_types": "tipos de cliente",
        "payment_methods": "medios de pago",
        "max_installments": "cuotas máximas,máximo de cuotas",
        "stackable": "acumulable",
        "priority": "prioridad",
        "active": "activo",
    }
)
KINDS = _meanings({"discount": "descuento", "cashback": "reintegro", "installments": "cuotas"})
PERIODS = _meanings(
    {
        "day": "daily,día,diario",
        "week": "weekly,semana,semanal",
        "month": "monthly,mes,mensual",
        "campaign": "campaña",
    }
)
WEEKDAYS = _meanings(
    {
        "mon": "monday,lun,lunes",
        "tue": "tuesday,mar,martes",
        "wed": "wednesday,mié,miércoles",
        "thu": "thursday,jue,jueves",
        "fri": "friday,vie,viernes",
        "sat": "saturday,sáb,sábado,sábados",
        "sun": "sunday,dom,domingo,domingos",
    }
)
EVERY_DAY = _meanings({"every day": "all,todos,todos los días"})
SHEETS = _meanings(
    {"benefits": "beneficios", "branches": "sucursales", "customer_types": "tipos de cliente"}
)
METHOD_PARTS = _meanings(
    {"wallet": "billetera", "issuer": "emisor,banco", "brand": "marca", "funding": "fondos"}
)
BOOLEANS = _meanings({"true": "yes,y,1,x,sí,s,verdadero", "false": "no,n,0,falso"})
MONTHS = _meanings(
    {
        "1": "jan,january,ene,enero",
        "2": "feb,february,febrero",
        "3": "mar,march,marzo",
        "4": "apr,april,abr,abril",
        "5": "may,mayo",
        "6": "jun,june,junio",
        "7": "jul,july,julio",
        "8": "aug,august,ago,agosto",
        "9": "sep,sept,september,septiembre,setiembre",
        "10": "oct,october,octubre",
        "11": "nov,november,noviembre",
        "12": "dec,december,dic,diciembre",
    }
)
