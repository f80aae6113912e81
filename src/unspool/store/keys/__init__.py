"""The keys that encrypt and sign runs. `cryptography` is loaded only once one of them is used."""
