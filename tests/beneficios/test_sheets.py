import csv
import io
import json
import zipfile
from datetime import date, time, timedelta
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import Workbook, load_workbook

from beneficios.errors import InvalidConfiguration
from beneficios.rules.records import SECTIONS, Benefit
from beneficios.rules.validation import parse_record
from beneficios.sheets import cells
from beneficios.sheets.exporting import export
from beneficios.sheets.importing import read_file
from beneficios.sheets.notation import Notation
from tests.beneficios.examples import EVERYTHING, benefit, configuration, document
from tests.beneficios.test_rules_properties import cases

HEADER = "code,name,kind,currency,percent"
SPANISH = """Promociones de marzo;;;;;;;;;;;
;;;;;;;;;;;
Código;Nombre;Tipo;Moneda;Porcentaje;Tope por pago;Desde;Hasta;Días;Hora desde;Medios de pago;Acumulable
mié30;Miércoles ñ;Reintegro;ars;12,5%;$ 13.500;04/03/2027;31/03/2027;Mié, sáb a dom;9:30;billetera=MODO + fondos=debit;SÍ
;;;;;;;;;;;

otro;"Uno; dos";DESCUENTO;ARS;10;1.234,50;;;;;;FALSO
""".replace("\n", "\r\n")  # noqa: E501
SPANISH_MEANS = [
    benefit(
        "mié30", name="Miércoles ñ", kind="cashback", percent="12.5", cap_per_payment="13500",
        valid_from="2027-03-04", valid_until="2027-03-31", weekdays=["wed", "sat", "sun"],
        from_time="09:30", payment_methods=[{"wallet": "modo", "funding": "debit"}], stackable=True,
    ),
    benefit("otro", name="Uno; dos", cap_per_payment="1234.5"),
]  # fmt: skip


def records(content, **notation):
    entries = read_file(content, False, Notation(**notation)).entries
    assert not [problem for entry in entries for problem in entry.problems]
    return [parse_record(SECTIONS[entry.section], entry.values) for entry in entries]


def workbook(*rows, change=lambda sheet: None):
    book = Workbook()
    for row in rows:
        book.active.append(row)
    change(book.active)
    book.create_sheet("Notas").append(["Revisar con el banco"])
    book.save(saved := io.BytesIO())
    return saved.getvalue()


def refusal(shop, content, **options):
    before = shop.configuration
    with pytest.raises(InvalidConfiguration) as refused:
        shop.load(content, **options)
    assert shop.configuration == before
    return refused.value.message


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-8-sig", "utf-16"])
def test_a_sheet_as_a_spanish_excel_saves_it_reads_right(encoding):
    assert records(SPANISH.encode(encoding)) == list(configuration(*SPANISH_MEANS).benefits)


def test_a_workbook_with_typed_formatted_and_merged_cells_reads_right():
    def style(sheet):
        sheet["E4"].number_format = "0.0%"
        sheet.merge_cells("F4:F5")

    content = workbook(
        ["Promociones"],
        [],
        [*HEADER.split(","), "Tope por pago", "Hasta", "Hora desde", "Hora hasta", "Activo"],
        [
            101,
            "A",
            "discount",
            "ARS",
            0.07,
            0.1 + 0.2,
            date(2027, 3, 4),
            time(22),
            timedelta(1),
            False,
        ],
        ["b", "B", "discount", "ARS", 7],
        change=style,
    )
    assert records(content) == list(
        configuration(
            benefit(
                "101", name="A", percent="7", cap_per_payment="0.3", valid_until="2027-03-04",
                from_time="22:00", until_time="00:00", active=False,
            ),
            benefit("b", percent="7", cap_per_payment="0.3"),
        ).benefits
    )  # fmt: skip


@pytest.mark.parametrize(
    ("field", "cell", "value"),
    [
        ("min_amount", "1.234.567", Decimal(1234567)),
        ("min_amount", "1,234.5", Decimal("1234.5")),
        ("min_amount", "ARS 1\u00a0234,5", Decimal("1234.5")),
        ("min_amount", "0,500", Decimal("0.5")),
        ("percent", "12,125 %", Decimal("12.125")),
        ("priority", "-3,0", -3),
        ("valid_from", "2027-03-04 00:00:00", date(2027, 3, 4)),
        ("valid_from", "4-mar-27", date(2027, 3, 4)),
        ("valid_from", "4 de marzo de 2027", date(2027, 3, 4)),
        ("valid_from", "March 4, 2027", date(2027, 3, 4)),
        ("valid_from", "03/25/2027", date(2027, 3, 25)),
        ("from_time", "10:00 p. m.", time(22)),
        ("from_time", "12:15 AM", time(0, 15)),
        ("from_time", "22 hs", time(22)),
        ("installments", "3, 6 y 12", [3, 6, 12]),
        ("weekdays", "Lunes a miércoles y viernes", ["mon", "tue", "wed", "fri"]),
        ("weekdays", "LUNES A MIÉRCOLES Y VIERNES", ["mon", "tue", "wed", "fri"]),
        ("weekdays", "De viernes\u00a0a domingo", ["fri", "sat", "sun"]),
        ("weekdays", "Fri \u2013 Sun", ["fri", "sat", "sun"]),
        ("weekdays", "Todos los días", []),
        ("installments", "3 Y 6", [3, 6]),
    ],
)
def test_a_cell_with_one_reading(field, cell, value):
    assert cells.read(field, cell, Notation()) == value


def test_an_ambiguous_number_or_date_is_named_and_can_be_settled(shop):
    sheet = f"{HEADER},min_amount,valid_from\nx,X,discount,ARS,10,13.500,03/04/2027\n"
    assert refusal(shop, sheet).splitlines() == [
        'row 2, column F (min_amount): "13.500" is ambiguous. Write 13500 or 13.5. '
        "Or give the decimal mark (--decimal).",
        'row 2, column G (valid_from): "03/04/2027" is ambiguous. Write 2027-04-03 or 2027-03-04. '
        "Or give the date order (--dates).",
    ]
    assert "13.500" in refusal(shop, sheet.replace(",10,", ",10.5,"))
    [read] = records(sheet.encode(), decimal_mark="comma", date_order="day-first")
    assert (read.min_amount, read.valid_from) == (13500, date(2027, 4, 3))


def zip_bomb():
    with zipfile.ZipFile(saved := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as bomb:
        bomb.writestr("xl/sharedStrings.xml", bytes(70 << 20))
    return saved.getvalue()


ROW = ["x", "X", "discount", "ARS", 10]
BAD_FILES = {
    "is empty": lambda: "",
    "No header was found": lambda: "x,X,discount,ARS,10",
    "a header and no rows": lambda: HEADER,
    'column F (cap_per_paymnt): is not a column of benefits. Did you mean "cap_per_payment"?': (
        lambda: f"{HEADER},cap_per_paymnt\n"
    ),
    '"1,23E+07" may have been rounded': lambda: "code;cap_per_payment\ndiez;1,23E+07",
    "is a second column for percent": lambda: f"{HEADER},Porcentaje\n",
    "row 2, column F: has no header": lambda: f"{HEADER}\nx,X,discount,ARS,12,5",
    "row 3, column A (code): repeats the code of row 2": (
        lambda: f"{HEADER}\nx,X,discount,ARS,1\nX ,X,discount,ARS,2"
    ),
    "row 3, column E (percent): must be at most 100": (
        lambda: f"{HEADER}\nx,X,discount,ARS,1\ny,Y,discount,ARS,200"
    ),
    'there is no branch "cnetro". Did you mean "centro"?': (
        lambda: f"{HEADER},branches\nx,X,discount,ARS,1,cnetro"
    ),
    "column F (min_amount): is in USD, and the benefit is in ARS": lambda: (
        f"{HEADER},min_amount\nx,X,discount,ars,1,USD 50"
    ),
    "is in EUR": lambda: f"{HEADER},min_amount\nx,X,discount,ARS,1,50 €",
    "column B (min_amount): is in USD": lambda: "code,min_amount\ndiez,US$ 50",
    'sheet "Sucursales": no row near the top': lambda: workbook(
        HEADER.split(","),
        ROW,
        change=lambda sheet: sheet.parent.create_sheet("Sucursales").append(["Nro", "Local"]),
    ),
    "Is a quote open?": lambda: f'{HEADER}\nx,X,discount,ARS,"1',
    'sheet "Sheet", row 2, column F (min_amount): is a formula with no saved result': (
        lambda: workbook([*HEADER.split(","), "min_amount"], [*ROW, "=1+1"])
    ),
    "made this list the number 3.6": lambda: workbook(["code", "cuotas"], ["x", 3.6]),
    "spreadsheet error #REF!": lambda: workbook(HEADER.split(","), ["#REF!", *ROW[1:]]),
    "not a readable XLSX": lambda: workbook(HEADER.split(","), ROW)[:900],
    "unpacks to over": zip_bomb,
    "over 10 MB": lambda: bytes(11 << 20),
    "more than 100,000 rows": lambda: HEADER + "\n" * 200_000,
    "Save it as plain XLSX": lambda: b"\xd0\xcf\x11\xe0old",
    "line 1 column 15": lambda: '{"benefits": [}',
    "not valid JSON": lambda: "[" * 100_000,
    '"code" twice': lambda: '{"benefits": [{"code": "a", "code": "b"}]}',
    '"benefit" must be one of': lambda: '{"benefit": []}',
    'benefit 2 ("b"), weekdays: must be a list': (
        lambda: json.dumps({"benefits": [benefit("a"), benefit("b", weekdays="wed")]})
    ),
}


def test_a_bad_file_changes_nothing_and_names_its_fault(shop):
    for complaint, content in BAD_FILES.items():
        assert complaint in refusal(shop, content())


def test_an_import_updates_by_code_and_only_replace_deactivates(shop):
    def state():
        return {each.code: (each.percent, each.active) for each in shop.configuration.benefits}

    shop.load({"benefits": [benefit("otro", cap_per_payment="5")]})
    assert state() == {"diez": (10, True), "otro": (10, True)}
    assert "would deactivate every one" in refusal(shop, "code,name\nvip,VIP", replace=True)
    changes = shop.load("code;percent\nOTRO;20", replace=True)
    assert [change.action for change in changes] == ["updated", "deactivated"]
    assert state() == {"diez": (10, False), "OTRO": (20, True)}
    # A column that the sheet lacks is left as it is.
    assert shop.configuration.benefits[1].cap_per_payment == 5
    assert (shop.load("code;percent\nOTRO;20", replace=True), shop.version) == ([], 3)


def test_an_amount_may_name_its_benefits_currency(shop):
    shop.load("code;currency;min_amount;max_amount\ndiez;usd;US$ 5;50 USD")
    shop.load("code;cap_per_payment;max_amount\ndiez;USD 2;$ 60")
    [saved] = shop.configuration.benefits
    assert (saved.min_amount, saved.max_amount, saved.cap_per_payment) == (5, 60, 2)


def test_an_accent_is_the_same_letter_however_it_is_composed(shop):
    branch = {"code": "n\u0303un\u0303oa", "name": "Ñuñoa", "timezone": "America/Santiago"}
    stackable = benefit("an\u0303o", percent="50", stackable=True, branches=["ñuñoa"])
    shop.load({"branches": [branch], "benefits": [stackable]})
    assert shop.load(export(shop.configuration, "xlsx")) == []
    for code in ("ÑUÑOA", branch["code"]):
        assert shop.pay(branch=code)["discount"] == "500.00"


@pytest.mark.parametrize("kind", ["json", "csv", "xlsx"])
def test_an_export_imports_back_to_the_same_configuration(new_shop, kind):
    source, copy = new_shop("source"), new_shop("copy")
    source.load(EVERYTHING)
    for section in SECTIONS:
        copy.load(export(source.configuration, kind, section))
    assert copy.configuration == source.configuration
    assert {*copy.configuration.benefits} == {*configuration(*EVERYTHING["benefits"]).benefits}


@settings(max_examples=60, derandomize=True, database=None, deadline=None)
@given(cases(), st.text(st.sampled_from("=+-@' \";,|ñ\\a1"), min_size=1).filter(str.strip))
def test_any_benefit_survives_a_csv(case, name):
    made = configuration(*(each | {"name": name} for each in case[0]))
    assert records(export(made, "csv")) == list(made.benefits)


def test_exported_cells_stay_text():
    made = configuration(*EVERYTHING["benefits"])
    rows = list(csv.reader(io.StringIO(export(made, "csv").decode("utf-8-sig"))))
    assert [row[:2] for row in rows[2:]] == [["007", '\'=HYPERLINK("x")'], ["'-kwd", "''+quoted"]]
    sheet = load_workbook(io.BytesIO(export(made, "xlsx")))["benefits"]
    assert {cell.data_type for row in sheet.iter_rows() for cell in row if cell.value} == {"s"}
    assert [cell.value for cell in sheet[3][:2]] == ["007", '=HYPERLINK("x")']
    assert len(rows[0]) == len(Benefit.__struct_fields__)


def test_the_commands_import_export_and_restore(shop, xolo, tmp_path):
    (sheet := tmp_path / "marzo.csv").write_bytes(SPANISH.encode("cp1252"))
    preview = xolo("benefits", "import", "acme", sheet, "--replace", "--dry-run").stdout
    assert ("2 added, 1 deactivated. Nothing was saved." in preview, shop.version) == (True, 1)
    assert xolo("benefits", "import", "acme", sheet, "--json").json()["version"] == 2
    assert len(xolo("benefits", "export", "acme").json()["benefits"]) == 3
    assert "File exists" in xolo("benefits", "export", "acme", "--output", sheet, status=1).stderr
    sheet.write_text(json.dumps(document(benefit(percent="0"))))
    [problem] = xolo("benefits", "import", "acme", sheet, "--json", status=1).json()["problems"]
    assert problem["field"] == "percent"
    assert "2 deleted" in xolo("benefits", "restore", "acme", 1).stdout
    assert xolo("benefits", "history", "acme", "--json").json()[1]["summary"] == (
        "Imported 'marzo.csv': 2 added."
    )
