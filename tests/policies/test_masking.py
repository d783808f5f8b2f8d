import pytest
from hypothesis import given
from hypothesis import strategies as st

from stewardry.config.policy import Masking
from stewardry_policies import masking

PERSONAL = {
    "ana.o'neil+x@mail.example.com": "email",
    "josé@example.es": "email",
    "13800138000": "phone",
    "ana%40example.com": "email",
    "4111.1111.1111.1111": "card",
    "110105 19491231 002X": "national_id",
    "１３８００１３８０００": "phone",
    "138-0013-8000": "phone",
    "010-62751234": "phone",
    "(415) 555-2671": "phone",
    "+44 20 7946 0958": "phone",
    "4111111111111111": "card",
    "4111 1111 1111 1111": "card",
    "3782 822463 10005": "card",
    "11010519491231002X": "national_id",
    "536-90-4399": "national_id",
    "390.533.447-05": "national_id",
    "54362315K": "national_id",
}
AROUND = ["It is {}.", "请联系{}谢谢", "联系方式：{}，急", '{{"text": "a\\n{}"}}', "{}, {{}}"]


@pytest.mark.parametrize("around", AROUND)
def test_personal_data_is_found_whole_in_english_chinese_and_json(around):
    for value, kind in PERSONAL.items():
        masked, meanings = masking.mask(around.format(value), Masking(), "salt")

        assert list(meanings.values()) == [value]
        (placeholder,) = meanings
        assert (masked, placeholder.rpartition("_")[0]) == (around.format(placeholder), f"[{kind}")


def test_amounts_dates_and_ids_are_left_alone():
    text = "Order A-1234567 of 2026-12-26 10:00, 1,250.50 or 0.4111111111111111, ref 4111111111111112, a@b, 共499元"

    assert masking.mask(text, Masking(), "salt") == (text, {})


@given(st.lists(st.sampled_from(list(PERSONAL)) | st.text(max_size=8), max_size=6), st.sampled_from(["，", ", ", "\n"]))
def test_masking_hides_each_value_and_restoring_gives_the_text_back(parts, between):
    text = between.join(parts)

    masked, meanings = masking.mask(text, Masking(), "salt")

    assert masking.restore(masked, meanings) == text
    assert [part for part in parts if part in PERSONAL and part in masked] == []


def test_a_cut_moves_out_of_a_value_that_it_would_split():
    assert [masking.safe_cut("card 4111111111111111 ok", at, Masking()) for at in (4, 12, 22)] == [4, 5, 22]
