"""Documents as people and CI systems read them."""
