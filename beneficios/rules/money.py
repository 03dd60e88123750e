"""Exact money: a decimal at the edges, and a whole number of minor units everywhere else."""

from decimal import Decimal

# ISO 4217, by the number of decimals of the minor unit.
_CURRENCIES = {
    0: "BIF CLP DJF GNF ISK JPY KMF KRW PYG RWF UGX UYI VND VUV XAF XOF XPF",
    2: """AED AFN ALL AMD ANG AOA ARS AUD AWG AZN BAM BBD BDT BGN BMD BND BOB BOV BRL BSD BTN BWP
          BYN BZD CAD CDF CHE CHF CHW CNY COP COU CRC CUP CVE CZK DKK DOP DZD EGP ERN ETB EUR FJD
          FKP GBP GEL GHS GIP GMD GTQ GYD HKD HNL HTG HUF IDR ILS INR IRR JMD KES KGS KHR KPW KYD
          KZT LAK LBP LKR LRD LSL MAD MDL MGA MKD MMK MNT MOP MRU MUR MVR MWK MXN MXV MYR MZN NAD
          NGN NIO NOK NPR NZD PAB PEN PGK PHP PKR PLN QAR RON RSD RUB SAR SBD SCR SDG SEK SGD SHP
          SLE SOS SRD SSP STN SVC SYP SZL THB TJS TMT TOP TRY TTD TWD TZS UAH USD USN UYU UZS VED
          VES WST XCD XCG YER ZAR ZMW ZWG""",
    3: "BHD IQD JOD KWD LYD OMR TND",
    4: "CLF UYW",
}
DECIMALS = {code: decimals for decimals, codes in _CURRENCIES.items() for code in codes.split()}
UNKNOWN_CURRENCY = "must be an ISO 4217 code, such as ARS."

MOST_DECIMALS = 4
# With four decimals it is 15 digits, which even SQLite's floating-point columns keep exactly.
LIMIT = 10**11
_STEPS = [Decimal(1).scaleb(-decimals) for decimals in range(MOST_DECIMALS + 1)]


def to_units(value: Decimal, decimals: int) -> int:
    """Raises ValueError, with what to tell the user, rather than round."""
    if not value.is_finite():
        raise ValueError("must be a finite number.")
    if value < 0:
        raise ValueError("must not be negative.")
    if value >= LIMIT:
        raise ValueError(f"must be less than {LIMIT:,}.")
    rounded = value.quantize(_STEPS[decimals])
    if rounded != value:
        raise ValueError(
            f"must have at most {decimals} decimals." if decimals else "must be a whole number."
        )
    return int(rounded.scaleb(decimals))


def to_text(units: int, decimals: int) -> str:
    digits = str(units).zfill(decimals + 1)
    return f"{digits[:-decimals]}.{digits[-decimals:]}" if decimals else digits


def plain(value: Decimal) -> Decimal:
    """The one spelling of a number: 13500 for 13500.0000 and for 1.35E+4."""
    return Decimal(f"{value.normalize():f}")
