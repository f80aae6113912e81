"""Redaction: a copy of a run file in which personal data has pseudonyms. Views and exports are made from that copy."""

MAY_BE_THE_PSEUDONYMS = (
    "a redacted run diverges where the code holds a replaced value or computes from one;"
    " list such a value in `allow` under [redaction]"
)
