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
        ("card", "4111\u00a01111\u00a01111\u00a01111"),
        ("card", "6759649826438453"),
        ("IBAN", "de89 3704 0044 0532 0130 00"),
        ("IBAN", "DE89-3704-0044-0532-0130-00"),
        ("national id", "123 45 6789"),
        ("national id", "X1234567L"),
        ("phone", "202\u2011555\u20110143"),
        ("phone", "202 555 0143"),
        ("phone", "(020) 7946 0958"),
        ("phone", "0049 30 123456"),
        ("phone", "06.12.34.56.78"),
        ("host address", "203.0.113.9"),
        ("host address", "2001:db8::8a2e:7334"),
    ],
)
def test_a_value_is_found_whole(kind, value):
    for text in (f"It is {value}.", f'{{"note": "see\\n{value}\\n"}}'):
        (found,) = find_personal_data(text)
        assert (found.kind, text[found.start : found.end]) == (kind, value)


@pytest.mark.parametrize(
    ("around", "values"),
    [
        ("{} 0129", ["4111 1111 1111 1111"]),
        ("1227 {} {}", ["4111 1111 1111 1111", "5555 5555 5555 4444"]),
        ("card_{}-old", ["4111111111111111"]),
        ("Tel.{}, SSN-{}", ["202-555-0143", "123-45-6789"]),
        ("{} 2026-01-01", ["+12025550143"]),
        ("{}-{} ip:{}", ["203.0.113.9", "203.0.113.99", "2001:db8::8a2e:7334"]),
    ],
)
def test_a_value_is_found_among_other_numbers_and_joined_to_a_label(around, values):
    assert [each.text for each in find_personal_data(around.format(*values))] == values


@pytest.mark.parametrize(
    "text",
    [
        "4111 1111 1111 1112, 0.4111111111111111, DE89370400440532013001, 12345678A",
        "2026-03-01 12:00:00+05:45, 01 03 2026, 1772366400000, order 2025550143",
        "127.0.0.1, 0.0.0.0, ::1, 1.2.3.4.5, v1.2.3.4, 300.1.1.1, values[1::2]",
        "1024 512 256 1024, 10 120 45 6789 3, fa38c0ffee123456, 1.2.3.4-beta, opencv-4.8.1.78",
        "logo@2x.png, git@code.example, 550e8400-e29b-41d4-a716-446655440000",
    ],
)
def test_what_only_looks_so_is_not(text):
    assert find_personal_data(text) == []
