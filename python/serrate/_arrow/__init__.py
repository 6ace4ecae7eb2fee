"""Exchange with Arrow's C data interface. Imported on first use."""

from serrate._arrow.export import export_array, export_schema
from serrate._arrow.reader import exporter, first_null, from_arrow, list_column

__all__ = ["export_array", "export_schema", "exporter", "first_null", "from_arrow", "list_column"]
