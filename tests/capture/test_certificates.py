import pytest


@pytest.mark.needs("certifi")
def test_a_replayed_program_finds_the_certificates_that_it_loaded(world):
    output = world.reproduce("""
        import certifi, ssl
        context = ssl.create_default_context(cafile=certifi.where())
        print(len(context.get_ca_certs()) > 50, context.cert_store_stats())
        print(ssl.create_default_context().cert_store_stats())
        try:
            context.load_verify_locations("missing.pem")
        except FileNotFoundError:
            print("missing")
    """)
    assert output.startswith("True")
    assert output.endswith("missing\n")
