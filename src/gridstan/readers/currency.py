"""Separate the currency from the number in a monetary amount."""

import re

_ISO_4217_CODES = """
    AED AFN ALL AMD ANG AOA ARS AUD AWG AZN BAM BBD BDT BGN BHD BIF BMD BND BOB BOV BRL BSD BTN
    BWP BYN BZD CAD CDF CHE CHF CHW CLF CLP CNY COP COU CRC CUC CUP CVE CZK DJF DKK DOP DZD EGP
    ERN ETB EUR FJD FKP GBP GEL GHS GIP GMD GNF GTQ GYD HKD HNL HRK HTG HUF IDR ILS INR IQD IRR
    ISK JMD JOD JPY KES KGS KHR KMF KPW KRW KWD KYD KZT LAK LBP LKR LRD LSL LYD MAD MDL MGA MKD
    MMK MNT MOP MRU MUR MVR MWK MXN MXV MYR MZN NAD NGN NIO NOK NPR NZD OMR PAB PEN PGK PHP PKR
    PLN PYG QAR RON RSD RUB RWF SAR SBD SCR SDG SEK SGD SHP SLE SLL SOS SRD SSP STN SVC SYP SZL
    THB TJS TMT TND TOP TRY TTD TWD TZS UAH UGX USD USN UYI UYU UYW UZS VED VES VND VUV WST XAF
    XCD XCG XOF XPF YER ZAR ZMW ZWG ZWL
"""
# An explicit list, since other letters may scale the number, as in 5M$, 5 k€ or 5 MIO.
_CURRENCY = "|".join(
    [
        r"(?:US|U|CA|C|AU|A|NZ|HK|SG|S|NT|MX|Mex|RD|R|AR)\$|(?:CN|JP)¥|E£",
        r"[$£¥֏৳฿៛\u20a0-\u20c1\uff04\uffe1\uffe5\uffe6円元원]",  # Not ¢, which is a subunit.
        r"(?:kr|Kr|Fr|Rs|Rp|руб|грн)\.?|zł|Kč|Ft|lei|TL|RMB|RM",  # noqa: RUF001
        *_ISO_4217_CODES.split(),
    ]
)
_NUMBER = r"[-+()0-9.,'\u2019\s]++"
_LEADING_CURRENCY = re.compile(rf"([-+(]?)\s*({_CURRENCY})({_NUMBER})")
_TRAILING_CURRENCY = re.compile(rf"({_NUMBER})({_CURRENCY})\s*(\)?)")


def split_currency(text: str) -> tuple[str, str | None]:
    """Return `text` without its currency, and the currency, or None if it has none.

    Accounting parentheses become a minus sign. The caller validates the number.
    """
    text = text.replace("\u2212", "-")
    currency = None
    if match := _LEADING_CURRENCY.fullmatch(text) or _TRAILING_CURRENCY.fullmatch(text):
        text = match[1].strip() + match[3].strip()
        currency = match[2].removesuffix(".")
    if text.startswith("(") and text.endswith(")"):
        text = f"-{text[1:-1].strip()}"
    return text, currency
