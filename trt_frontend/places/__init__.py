"""Place recognition, the geometric check, and map files."""
