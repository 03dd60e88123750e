"""The rules as their description reads, on plain JSON, with no index and no shared code."""

from datetime import datetime, timedelta
from decimal import ROUND_HALF_UP, Decimal
from zoneinfo import ZoneInfo

MINOR_UNIT = {"ARS": Decimal("0.01"), "CLP": Decimal(1), "KWD": Decimal("0.001")}


def same(code):
    return code.strip().lower()


def allows(listed, given):
    return not listed or bool({*map(same, listed)} & {*map(same, given)})


def matches(benefit, request, local):
    start, end = benefit.get("from_time", "00:00:00"), benefit.get("until_time", "24:00:00")
    clock, day = local.strftime("%H:%M:%S"), local.date()
    if start < end:
        in_window = start <= clock < end
    else:
        in_window = clock >= start or clock < end
        day -= timedelta(days=clock < end)
    amount, method = Decimal(request["amount"]), request.get("payment", {})
    alternatives = benefit.get("payment_methods")
    return (
        benefit.get("active", True)
        and benefit["currency"] == request["currency"]
        and in_window
        and benefit.get("valid_from", "0") <= str(day) <= benefit.get("valid_until", "9")
        and str(day) not in benefit.get("excluded_dates", [])
        and allows(benefit.get("weekdays"), [day.strftime("%a")])
        and Decimal(benefit.get("min_amount", 0)) <= amount
        and amount <= Decimal(benefit.get("max_amount", amount))
        and allows(benefit.get("branches"), [request["branch"]])
        and same(request["branch"]) not in benefit.get("excluded_branches", [])
        and allows(benefit.get("customer_types"), request.get("customer_types", []))
        and method.get("installments", 1) <= benefit.get("max_installments", 999)
        and (
            not alternatives
            or any(
                all(same(method.get(part, "")) == same(value) for part, value in each.items())
                for each in alternatives
            )
        )
    )


def worth(benefit, request, given=0):
    amount, code = Decimal(request["amount"]), benefit["code"]
    base = min(Decimal(request.get("eligible_amounts", {}).get(code, amount)), amount)
    base = max(base - given, 0)
    if "percent" in benefit:
        limits = [base * Decimal(benefit["percent"]) / 100, base]
    else:
        limits = [Decimal(benefit["fixed_amount"]), base]
    if "cap_per_payment" in benefit:
        limits.append(Decimal(benefit["cap_per_payment"]))
    if "period_cap" in benefit:
        used = request.get("used", {}).get(code, {}).get("amount", 0)
        limits.append(max(Decimal(benefit["period_cap"]) - Decimal(used), 0))
    return Decimal(min(limits)).quantize(MINOR_UNIT[request["currency"]], ROUND_HALF_UP)


def lacks(benefit, request):
    used, found = request.get("used", {}).get(benefit["code"], {}), set()
    for limit, part in (("period_cap", "amount"), ("max_uses", "count")):
        if limit in benefit and part not in used and not benefit.get("limit_enforced_elsewhere"):
            found.add("usage_not_supplied")
    supplied = benefit["code"] in request.get("eligible_amounts", {})
    if benefit.get("needs_eligible_amount") and not supplied:
        found.add("eligible_amount_not_supplied")
    return found


def decide(document, request):
    """The benefits granted as (code, amount), the installments, and the warnings."""
    warnings = set()
    known = {each["code"] for each in document["customer_types"]}
    if {*map(same, request.get("customer_types", []))} - known:
        warnings.add("unknown_customer_type")
    zones = {each["code"]: each["timezone"] for each in document["branches"]}
    if same(request["branch"]) not in zones:
        return [], [], sorted({"unknown_branch", *warnings})
    zone = ZoneInfo(zones[same(request["branch"])])
    local = datetime.fromisoformat(request["at"]).astimezone(zone)
    usable = []
    for benefit in document["benefits"]:
        if matches(benefit, request, local):
            warnings |= lacks(benefit, request)
            count = request.get("used", {}).get(benefit["code"], {}).get("count", 0)
            if not lacks(benefit, request) and count < benefit.get("max_uses", count + 1):
                usable.append(benefit)

    def precedence(benefit):
        return -benefit.get("priority", 0), same(benefit["code"])

    money = sorted((each for each in usable if each["kind"] != "installments"), key=precedence)
    candidates = [[(each, worth(each, request))] for each in money if not each.get("stackable")]
    stack = []
    for each in money:
        if each.get("stackable") and (gives := worth(each, request, sum(n for _, n in stack))):
            stack.append((each, gives))
    best = min(
        (each for each in [*candidates, stack] if sum(n for _, n in each)),
        key=lambda each: (-sum(n for _, n in each), precedence(each[0][0])),
        default=[],
    )
    plans = sorted({plan for each in usable for plan in each.get("installments", [])})
    return [(each["code"], amount) for each, amount in best], plans, sorted(warnings)
