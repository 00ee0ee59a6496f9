"""Text in, numbers out. `catalogue` and `intervals` load no model code, so reports can use them."""
