"""Header detection, column selection and row conversion, shared by all table formats."""
