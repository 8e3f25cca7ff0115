"""Settings, presets, and the tables that declare methods, data sets, evaluations and backends."""
