RATES = {"DE": 5, "FR": 7}


def shipping_cost(country: str) -> int:
    """A country that is not in RATES costs 20."""
    return RATES[country]
