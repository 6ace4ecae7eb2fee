"""Each op against its oracle, on every device."""
