import pytest

from unspool.analysis.redaction.detectors import find_personal_data


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        ("email", "jo.b+x@mail.shop.example"),
        ("card", "4111 1111 1111 1111"),
        ("card", "378282246310005"),
        ("IBAN", "GB82 WEST 1234 5698 7654 32"),
        ("IBAN", "DE89370400440532013000"),
        ("national id", "123-45-6789"),
        ("national id", "AB 12 34 56 C"),
        ("national id", "12345678Z"),
        ("national id", "111.444.777-35"),
        ("national id", "11010519491231002X"),
        ("phone", "+44 20 7946 0958"),
        ("phone", "+12025550143"),
        ("phone", "(202) 555-0143"),
        ("phone", "020 7946 0958"),
        ("host address", "203.0.113.9"),
        ("host address", "2001:db8::8a2e:7334"),
    ],
)
def test_a_value_is_found_whole(kind, value):
    for text in (f"It is {value}.", f'{{"note": "see\\n{value}\\n"}}'):
        (found,) = find_personal_data(text)
        assert (found.kind, text[found.start : found.end]) == (kind, value)


def test_a_card_is_found_before_its_expiry():
    assert [each.text for each in find_personal_data("4111 1111 1111 1111 0129")] == ["4111 1111 1111 1111"]


@pytest.mark.parametrize(
    "text",
    [
        "4111 1111 1111 1112, 0.4111111111111111, DE89370400440532013001, 12345678A",
        "2026-03-01 12:00:00+05:45, 01 03 2026, 1772366400000, order 2025550143",
        "127.0.0.1, 0.0.0.0, ::1, 1.2.3.4.5, v1.2.3.4, 300.1.1.1, values[1::2]",
        "logo@2x.png, git@code.example, 550e8400-e29b-41d4-a716-446655440000",
    ],
)
def test_what_only_looks_so_is_not(text):
    assert find_personal_data(text) == []
