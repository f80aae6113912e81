from support.audits import pair

__all__ = ["pair"]
