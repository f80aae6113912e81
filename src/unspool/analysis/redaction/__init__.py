"""Redaction: a copy of a run file in which personal data has pseudonyms. Views and exports are made from that copy."""
