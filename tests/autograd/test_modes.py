"""Every mode agrees with eager code about views, writes and flags, or refuses."""

from tests.autograd import programs


def test_random_programs_agree_with_finite_differences_and_are_rarely_refused(tmp_path):
    refused = [seed for seed in range(300) if programs.check(seed, tmp_path)]
    assert len(refused) < 15
