from .data.tables import read_table as read_table
